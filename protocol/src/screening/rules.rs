//! The shapes of credentials: Hive's own for the commonest, and those of Gitleaks.

use std::{
    collections::BTreeSet,
    sync::{LazyLock, OnceLock},
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Captures, Regex, RegexBuilder};

use super::placeholders;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// It is known by its own prefix.
    Token,
    /// It is known by the name that it is assigned to.
    Named,
    /// It stands in a URL, after its user's name.
    Password,
}

struct Rule {
    name: String,
    form: Form,
    /// Compiling takes far longer than searching, so it waits until one of these is in a text.
    keywords: &'static str,
    /// Its first group, if it has one, is the secret.
    pattern: String,
    /// In bits for each byte.
    min_entropy: f64,
    compiled: OnceLock<Regex>,
}

struct OwnRule {
    name: &'static str,
    form: Form,
    keywords: &'static str,
    pattern: &'static str,
    /// `FILLER` follows it, so that secret scanners do not trip over this file.
    #[cfg_attr(not(test), expect(dead_code))]
    sample: &'static str,
}

const fn own(
    name: &'static str,
    form: Form,
    keywords: &'static str,
    pattern: &'static str,
    sample: &'static str,
) -> OwnRule {
    OwnRule {
        name,
        form,
        keywords,
        pattern,
        sample,
    }
}

#[cfg(test)]
pub const FILLER: &str = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8s9T0";

/// These are looser than Gitleaks', so that they also match a token that was cut short.
const OWN: [OwnRule; 18] = [
    own(
        "a private key",
        Form::Token,
        "-----begin",
        concat!(
            r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----",
            r"(\s*$|[ \t]*\r?\n\s*[A-Za-z0-9+/]{3}\S*|[^A-Za-z0-9]{0,40}[A-Za-z0-9+/]{32}",
            // A line's number or its file's name stands before the key.
            r"|[ \t]*\r?\n[^\n]{0,120}?[0-9][\s:|>\x80-\xff-]{1,6}[A-Za-z0-9+/]{40})",
        ),
        "-----BEGIN OPENSSH PRIVATE KEY-----\n",
    ),
    own(
        "an AWS access key",
        Form::Token,
        "akia asia",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})(?:[^A-Za-z0-9]|$)",
        concat!("AKIA", "Q2W3E4R5T6Y7U2I3 "),
    ),
    own(
        "an AWS secret key",
        Form::Named,
        "secret",
        r#"(?i:secret_?access_?key)["' ]*[=: ]["' ]*([A-Za-z0-9/+]{40})"#,
        "aws_secret_access_key = ",
    ),
    own(
        "a GitHub token",
        Form::Token,
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
        r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}",
        "ghp_",
    ),
    own(
        "a GitLab token",
        Form::Token,
        "glpat-",
        r"glpat-[\w-]{20,}",
        "glpat-",
    ),
    own(
        "a Slack token",
        Form::Token,
        "xox",
        r"xox[abeprs]-[0-9]+-[\w-]{8,}",
        "xoxb-1234-",
    ),
    own(
        "a Slack webhook",
        Form::Token,
        "hooks.slack.com",
        r"hooks\.slack\.com/services/T\w+/B\w+/(\w{20,})",
        "https://hooks.slack.com/services/T01/B02/",
    ),
    own(
        "a model provider's API key",
        Form::Token,
        "sk-",
        r"\b(sk-(?:(?:ant|proj|svcacct|or)-[\w-]{24,}|[A-Za-z0-9]{32,}))",
        "sk-ant-api03-",
    ),
    own(
        "a Stripe key",
        Form::Token,
        "k_live_",
        r"[sr]k_live_[A-Za-z0-9]{16,}",
        "sk_live_",
    ),
    own(
        "a Google API key",
        Form::Token,
        "aiza",
        r"\b(AIza[\w-]{35})",
        "AIza",
    ),
    own(
        "an npm token",
        Form::Token,
        "npm_",
        r"npm_[A-Za-z0-9]{36}",
        "npm_",
    ),
    own(
        "a PyPI token",
        Form::Token,
        "pypi-age",
        r"pypi-AgE[\w-]{40}",
        "pypi-AgE",
    ),
    own(
        "a Hugging Face token",
        Form::Token,
        "hf_",
        r"\b(hf_[A-Za-z0-9]{34})",
        "hf_",
    ),
    own(
        "a Vault token",
        Form::Token,
        "hvs.",
        r"\b(hvs\.[\w-]{40,})",
        "hvs.",
    ),
    own(
        "a JSON web token",
        Form::Token,
        ".eyj",
        r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.([\w-]{16,})",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.",
    ),
    own(
        "a Hive invite, key or secret",
        Form::Token,
        "hive_invite_ hive_key_ hive_secret_",
        r"hive_(?:invite|key|secret)_[0-9a-f]{32}",
        concat!("hive_invite_", "00112233445566778899aabbccddeeff"),
    ),
    own(
        "an Authorization header",
        Form::Token,
        "authorization",
        r#"(?i:authorization["']?: *["']?(?:bearer|basic)) +([A-Za-z0-9._~+/=-]{24,})"#,
        "Authorization: Bearer ",
    ),
    own(
        "a password in a URL",
        Form::Password,
        "://",
        r"[a-z0-9]://(?<user>[\w.%-]*):(?<password>[^\s/@]{6,})@[\w\[]",
        concat!("postgres://app:", "k9Xw2mQp@db.internal/"),
    ),
];

struct Rules {
    all: Vec<Rule>,
    keywords: AhoCorasick,
    rule_of_keyword: Vec<usize>,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let own = OWN
        .iter()
        .map(|it| Rule::new(it.name.into(), it.form, it.keywords, it.pattern, 0.0));
    let lines = include_str!("gitleaks.tsv")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let all: Vec<Rule> = own.chain(lines.filter_map(Rule::of_gitleaks)).collect();
    let keywords = all.iter().enumerate().flat_map(|(index, rule)| {
        rule.keywords
            .split(' ')
            .map(move |keyword| (keyword, index))
    });
    let (keywords, rule_of_keyword): (Vec<_>, _) = keywords.unzip();
    let mut builder = AhoCorasick::builder();
    builder
        .ascii_case_insensitive(true)
        .kind(Some(AhoCorasickKind::NoncontiguousNFA));
    Rules {
        all,
        keywords: builder.build(keywords).expect("the keywords are few"),
        rule_of_keyword,
    }
});

/// The name of the first rule that finds something other than a placeholder.
pub fn first_match(text: &[u8], forms: &[Form]) -> Option<&'static str> {
    let found = RULES.keywords.find_overlapping_iter(text);
    let candidates: BTreeSet<usize> = found
        .map(|it| RULES.rule_of_keyword[it.pattern()])
        .collect();
    let mut rules = candidates.into_iter().map(|index| &RULES.all[index]);
    rules
        .find(|rule| forms.contains(&rule.form) && rule.matches(text))
        .map(|rule| &*rule.name)
}

impl Rule {
    fn new(
        name: String,
        form: Form,
        keywords: &'static str,
        pattern: &str,
        min_entropy: f64,
    ) -> Self {
        // To `\b`, the underscore that marks emphasis is part of the word.
        let (flags, rest) = pattern.split_at(if pattern.starts_with("(?i)") { 4 } else { 0 });
        let pattern = match rest.strip_prefix(r"\b") {
            Some(rest) => format!("{flags}(?:^|[^A-Za-z0-9]){rest}"),
            None => pattern.into(),
        };
        Self {
            name,
            form,
            keywords,
            pattern,
            min_entropy,
            compiled: OnceLock::new(),
        }
    }

    fn of_gitleaks(line: &'static str) -> Option<Self> {
        let [id, form, entropy, keywords, pattern] = line.split('\t').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let form = if form == "named" {
            Form::Named
        } else {
            Form::Token
        };
        Some(Self::new(
            format!("a credential ({id})"),
            form,
            keywords,
            pattern,
            entropy.parse().ok()?,
        ))
    }

    fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            RegexBuilder::new(&self.pattern)
                .unicode(false)
                .build()
                .expect("a test compiles every pattern")
        })
    }

    fn matches(&self, text: &[u8]) -> bool {
        self.regex()
            .captures_iter(text)
            .any(|found| self.is_secret(&found))
    }

    fn is_secret(&self, found: &Captures) -> bool {
        let text = String::from_utf8_lossy;
        if self.form == Form::Password {
            return !placeholders::is_password(&text(&found["user"]), &text(&found["password"]));
        }
        let whole = found.get_match();
        let secret = found.get(1).unwrap_or(whole);
        let name = text(&whole.as_bytes()[..secret.start() - whole.start()]).to_lowercase();
        let is_named_as_secret = ["key", "token", "secret", "pass"]
            .iter()
            .any(|it| name.contains(it));
        let is_value = secret.as_bytes().iter().any(u8::is_ascii_digit);
        (self.form == Form::Token || (is_named_as_secret && is_value))
            && entropy(secret.as_bytes()) >= self.min_entropy
            && !placeholders::is_token(&text(secret.as_bytes()))
    }
}

fn entropy(bytes: &[u8]) -> f64 {
    let mut counts = [0.0; 256];
    bytes
        .iter()
        .for_each(|byte| counts[usize::from(*byte)] += 1.0);
    let shares = counts
        .into_iter()
        .filter(|count| *count > 0.0)
        .map(|count: f64| count / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANY: [Form; 3] = [Form::Token, Form::Named, Form::Password];

    #[test]
    fn each_of_hives_own_rules_matches_its_sample() {
        for OwnRule { name, sample, .. } in OWN {
            assert_eq!(
                first_match(format!("größe: {sample}{FILLER}\n").as_bytes(), &ANY),
                Some(name)
            );
        }
    }

    #[test]
    fn every_rule_of_gitleaks_is_loaded_and_compiles() {
        let listed = include_str!("gitleaks.tsv")
            .lines()
            .filter(|line| !line.starts_with('#'));
        assert_eq!(RULES.all.len(), OWN.len() + listed.count());
        RULES.all.iter().for_each(|rule| _ = rule.regex());
        let named = format!("DATADOG_API_KEY={}.", FILLER.to_lowercase());
        assert_eq!(
            first_match(named.as_bytes(), &ANY),
            Some("a credential (datadog-access-token)")
        );
    }
}
