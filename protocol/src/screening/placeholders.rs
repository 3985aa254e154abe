//! Tells the stand-ins that docs and code hold from the credentials whose shape they have.

/// A random token holds one of these, in a single case, about once in 50,000.
const MARKERS: [&str; 10] = [
    "example",
    "placeholder",
    "redacted",
    "changeme",
    "dummy",
    "sample",
    "fake",
    "your",
    "xxxxx",
    "...",
];

/// A password that is made only of these, digits and separators protects nothing.
const PASSWORD_WORDS: [&str; 37] = [
    "password",
    "passwd",
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "changeme",
    "changeit",
    "example",
    "placeholder",
    "redacted",
    "dummy",
    "sample",
    "fake",
    "test",
    "demo",
    "dev",
    "local",
    "default",
    "admin",
    "root",
    "guest",
    "username",
    "user",
    "postgres",
    "mysql",
    "database",
    "db",
    "api",
    "access",
    "your",
    "my",
    "here",
    "foo",
    "bar",
    "x",
];

pub fn is_token(token: &str) -> bool {
    let has_marker = MARKERS
        .iter()
        .any(|marker| token.contains(marker) || token.contains(&marker.to_uppercase()));
    let is_one_case = token == token.to_lowercase() || token == token.to_uppercase();
    let is_words = is_one_case
        && !token.contains(|c: char| c.is_ascii_digit())
        && token.matches(['-', '_']).count() >= 3;
    has_marker || is_words || token.ends_with("0000000000000000")
}

pub fn is_password(user: &str, password: &str) -> bool {
    let is_variable = password.starts_with(['$', '<', '{', '*', '['])
        || ["${", "{{", "#{", "%("]
            .iter()
            .any(|it| password.contains(it));
    // A phrase of other words may be a real passphrase.
    let describes_itself = password
        .chars()
        .all(|c| c.is_ascii_alphabetic() || "-_".contains(c))
        && ["password", "change", "replace"]
            .iter()
            .any(|word| password.to_lowercase().contains(word));
    is_variable
        || password == "%s"
        || describes_itself
        || is_made_of_words(&user.to_lowercase(), &password.to_lowercase())
}

fn is_made_of_words(user: &str, password: &str) -> bool {
    let mut rest = password.trim_end_matches(|c: char| c.is_ascii_digit());
    if rest.is_empty() {
        return "1234567890".starts_with(password);
    }
    let words = PASSWORD_WORDS.into_iter().chain([user, "_", "-", ".", "%"]);
    let mut words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    while let Some(shorter) = words.iter().find_map(|word| rest.strip_prefix(word)) {
        rest = shorter;
    }
    rest.is_empty()
}
