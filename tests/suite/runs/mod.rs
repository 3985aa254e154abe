//! Runs: competing changes, reviewed, checked and selected.
