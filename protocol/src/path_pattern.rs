//! Compares paths as the file systems of a team would, and as the globs that agents write mean
//! them.

use unicode_normalization::UnicodeNormalization;

/// Brackets are left out, because many real files have them in their names.
const WILDCARDS: [char; 4] = ['*', '?', '{', '}'];

/// A path with its spelling removed: letter case, Unicode form, separator and a final `/**`.
#[derive(PartialEq)]
pub struct PathPattern(Vec<String>);

impl PathPattern {
    pub fn of(path: &str) -> Self {
        // The hook before an edit folds every lease, and Unicode's tables are slow.
        let folded: String = if path.is_ascii() {
            path.trim().to_ascii_lowercase()
        } else {
            path.trim().nfc().flat_map(char::to_lowercase).collect()
        };
        let parts = folded
            .split(['/', '\\'])
            .filter(|part| !matches!(*part, "" | "."));
        // Braces that hold a separator can stand for paths of any depth.
        let is_cut_short = |part: &str| part.rfind('{') > part.rfind('}');
        let parts = parts.map(|part| {
            if is_cut_short(part) {
                format!("**{part}")
            } else {
                part.into()
            }
        });
        let mut parts: Vec<String> = parts.collect();
        while parts.pop_if(|last| last == "*" || last == "**").is_some() {}
        Self(parts)
    }

    /// Whether `other` may be this path or lie under it. In doubt the answer is yes, since two
    /// holders cost more than a needless refusal.
    pub fn may_cover(&self, other: &Self) -> bool {
        // A name such as `deploy:staging` is not in the repository.
        if self.is_name() != other.is_name() {
            return false;
        }
        for (index, part) in self.0.iter().enumerate() {
            match other.0.get(index) {
                None => return false,
                Some(theirs) if part.contains("**") || theirs.contains("**") => return true,
                Some(theirs) if !may_match(part, theirs) => return false,
                Some(_) => {}
            }
        }
        true
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.may_cover(other) || other.may_cover(self)
    }

    fn is_name(&self) -> bool {
        self.0.first().is_some_and(|first| first.contains(':'))
    }
}

/// Two globs are told apart only by what precedes their first wildcard and follows their last.
fn may_match(one: &str, other: &str) -> bool {
    fn fixed_ends(part: &str) -> Option<(&str, &str)> {
        Some((
            part.split_once(WILDCARDS)?.0,
            part.rsplit_once(WILDCARDS)?.1,
        ))
    }
    let fits =
        |name: &str, (start, end)| name.starts_with::<&str>(start) && name.ends_with::<&str>(end);
    match (fixed_ends(one), fixed_ends(other)) {
        (None, None) => one == other,
        (Some(ends), None) => fits(other, ends),
        (None, Some(ends)) => fits(one, ends),
        (Some((start, end)), Some((other_start, other_end))) => {
            (start.starts_with(other_start) || other_start.starts_with(start))
                && (end.ends_with(other_end) || other_end.ends_with(end))
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::lease::Resource;

    fn overlap(one: &str, other: &str) -> bool {
        let [one, other] = [one, other].map(|text| text.parse::<Resource>().unwrap());
        assert_eq!(one.overlaps(&other), other.overlaps(&one));
        one.overlaps(&other)
    }

    #[test]
    fn two_spellings_of_one_path_overlap() {
        for (one, other) in [
            ("src/**", "src/a.rs"),
            ("src/*", "src/deep/a.rs"),
            ("src/**/*.rs", "src/deep/a.rs"),
            ("src/*.rs", "src"),
            ("src/*.rs", "src/a*"),
            ("src/{a,b}.rs", "src/a.rs"),
            ("{src/a.rs,tests/b.rs}", "tests/b.rs"),
            ("**", "README.md"),
            ("README.md", "readme.md"),
            ("caf\u{e9}.md", "cafe\u{301}.md"),
            ("src\\a.rs", "src/a.rs"),
            ("Deploy:Staging ", "deploy:staging"),
        ] {
            assert!(overlap(one, other), "{one} and {other}");
        }
    }

    #[test]
    fn other_paths_do_not() {
        for (one, other) in [
            ("src/**", "src2/a.rs"),
            ("src/*.rs", "src/a.md"),
            ("src/*.rs", "src/*.md"),
            ("app/[id].tsx", "app/i.tsx"),
            ("**", "deploy:staging"),
        ] {
            assert!(!overlap(one, other), "{one} and {other}");
        }
    }
}
