//! Takes this machine's folders out of the text that agents wrote. They mean nothing elsewhere.

use std::path::Path;

use crate::platform::files::with_slashes;

/// Each folder, and what stands for it. Inner folders come first.
pub struct LocalPaths(Vec<(String, &'static str)>);

impl LocalPaths {
    pub fn new(checkouts: &[&Path], home: Option<&Path>) -> Self {
        let checkouts = checkouts.iter().map(|folder| (*folder, "."));
        let mut folders = Vec::new();
        for (folder, short) in checkouts.chain(home.map(|home| (home, "~"))) {
            if folder.parent().is_some() {
                let spellings = [folder.to_str().map(String::from), with_slashes(folder)];
                let spellings = spellings.into_iter().flatten();
                folders.extend(spellings.map(|text| (text.trim_end_matches('/').into(), short)));
            }
        }
        folders.sort_by_key(|(folder, _): &(String, _)| std::cmp::Reverse(folder.len()));
        Self(folders)
    }

    pub fn shorten(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (folder, short)| {
            replace_whole(&text, folder, short)
        })
    }
}

/// Leaves `folder` where it is only a part of another path.
fn replace_whole(text: &str, folder: &str, short: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let mut shortened = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(folder) {
        let end = start + folder.len();
        let after = &text[end..];
        let goes_on = after.trim_start_matches('.').starts_with(is_in_name);
        if !goes_on && !text[..start].ends_with(is_in_name) {
            shortened.extend([&text[copied..start], short]);
            copied = end;
        }
    }
    shortened + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folders_are_shortened() {
        let paths = LocalPaths::new(&[Path::new("/home/ann/pay")], Some(Path::new("/home/ann/")));
        for (text, expected) in [
            ("db=/home/ann/pay/db.rs:7", "db=./db.rs:7"),
            ("größe in \"/home/ann/pay\"", "größe in \".\""),
            ("/home/ann/pay-old /home/ann/pay.bak", "~/pay-old ~/pay.bak"),
            ("/home/anna /mnt/home/ann", "/home/anna /mnt/home/ann"),
        ] {
            assert_eq!(paths.shorten(text), expected);
        }
        assert_eq!(LocalPaths::new(&[], Some(Path::new("/"))).shorten("/"), "/");
    }
}
