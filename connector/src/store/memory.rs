//! What has crossed of LeanCTX's diaries and shared knowledge.
