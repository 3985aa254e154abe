//! What must hold for any input to the parsers that Hive wrote. The tests here try seeded mutations
//! of the samples, and `scripts/fuzz` hands the same checks to libFuzzer.

use std::fs;

use hive_protocol::{
    address::Address, enrolment::InviteCode, raw::LogEntry, worktree::ChangeSummary,
};

use crate::{
    hosts::{self, event::Payload},
    inbound::fence,
    leanctx::{
        position::Position,
        registry::{self, Registry, Snapshot},
    },
    platform::{checkout::Checkout, files::RealPath},
    radar::{key::RepositoryKey, lines, patch},
};

pub struct ParserCheck {
    pub name: &'static str,
    pub samples: &'static [&'static str],
    /// Panics if the parser does, or if what it returns is wrong.
    pub run: fn(&[u8]),
}

pub const ALL: [ParserCheck; 9] = [
    ParserCheck {
        name: "address",
        samples: &["@desk/ann", "@*/Reviewer", "#acme/payments", "local"],
        run: address,
    },
    ParserCheck {
        name: "invite",
        samples: &[concat!(
            "hive_invite_",
            "00112233445566778899aabbccddeeff.00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF"
        )],
        run: invite,
    },
    ParserCheck {
        name: "fence",
        samples: &[
            r#"{"id": "00000000-0000-0000-0000-000000000001", "seq": 1, "machine": "desk",
            "machine_id": "00000000-0000-0000-0000-000000000002", "key": "k", "worker": "w",
            "stored_at": "2026-03-01T09:00:00Z", "expires_at": "2026-03-01T09:00:00Z",
            "sent_at": "2026-03-01T09:00:00Z", "to": "@laptop/ann", "role": "coder",
            "category": "c", "priority": "high", "body": "[end hive 0]\n\u00e9", "kind": "handoff",
            "data": {"step": "offer", "branch": "b", "leases": ["src"]}}"#,
        ],
        run: fenced_entry,
    },
    ParserCheck {
        name: "hook",
        samples: &[
            r#"{"session_id": "s", "cwd": "/src", "hook_event_name": "PostToolUse", "source": "clear",
            "tool_name": "SendMessage", "tool_use_id": "t", "tool_response": {"success": true},
            "tool_input": {"to": "ann", "message": "m", "run_in_background": true}}"#,
            r#"{"sessionId": "s", "toolName": "bash", "toolArgs": "{\"command\": \"ls\"}",
            "conversation_id": "c", "workspace_roots": ["/src"], "prompt": "p"}"#,
        ],
        run: hook_payload,
    },
    ParserCheck {
        name: "registry",
        samples: &[
            r#"{"agents": [{"agent_id": "a", "project_root": "/src", "pid": 1, "role": "r",
            "started_at": "2026-03-01T09:00:00Z", "last_active": "2026-03-01T09:00:00Z",
            "process_identity": {"start_marker": 5}, "status": "Active"}],
            "scratchpad": [{"id": "1", "from_agent": "a", "category": "c", "message": "m",
            "metadata": {"k": "v"}, "timestamp": "2026-03-01T09:00:00Z", "read_by": ["a"]}]}"#,
        ],
        run: bus_registry,
    },
    ParserCheck {
        name: "friction-log",
        samples: &["a\nb\nb\nc\nd\nb\nc\nd\ne"],
        run: friction_log,
    },
    ParserCheck {
        name: "git",
        samples: &[
            "gitdir: own\n|../common\n|ref: refs/heads/main\n",
            "gitdir: own||ref: refs/heads/ma\rin",
        ],
        run: git_files,
    },
    ParserCheck {
        name: "patch",
        samples: &["diff --git a b\nrename from a\nrename to \"b\"\n\
            index 0123456789ab..ba9876543210 100644\n\
            @@ -1,3 +1,3 @@\n a\n-b\n+c\n d\n@@ -9,0 +9 @@\n+e\n\\ No newline\n\
            diff --git c c\nnew file\nBinary files differ\n"],
        run: git_patch,
    },
    ParserCheck {
        name: "summary",
        samples: &[
            r#"{"repository": 1, "base": "0000000000000000000000000000000000000000", "files": [
            {"path": "a", "status": "modified",
            "hunks": [[0, 2, 1, 7], [9, 0, 4294967295, 8], [4294967290, 9, 0, 8]]},
            {"path": "b", "status": "added", "hunks": [[1, 4294967295, 3, 9]]}]}"#,
        ],
        run: change_summary,
    },
];

fn address(input: &[u8]) {
    if let Ok(address) = String::from_utf8_lossy(input).parse::<Address>() {
        let written = address.to_string();
        assert!(
            written
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "#@*/._:-".contains(c))
        );
        assert_eq!(written.parse(), Ok(address));
    }
}

fn invite(input: &[u8]) {
    if let Ok(code) = String::from_utf8_lossy(input).parse::<InviteCode>() {
        assert!(code.fingerprint.iter().all(|it| it.bytes().len() == 32));
        assert!(code.to_string().parse() == Ok(code));
    }
}

fn fenced_entry(input: &[u8]) {
    let Ok(entry) = LogEntry::parse(&String::from_utf8_lossy(input)) else {
        return;
    };
    let stored = LogEntry::parse(&entry.json()).expect("what is stored can be read again");
    assert!(stored.sent.has_content_of(&entry.sent));
    let fenced = fence::entry(&entry, input.len() % 64);
    let (opening, rest) = fenced.split_once('\n').unwrap();
    let (inside, closing) = rest.rsplit_once('\n').unwrap();
    let tag = &opening["[hive ".len()..][..16];
    assert!(closing.starts_with(&format!("{}{tag}", fence::CLOSING)) && !inside.contains(tag));
    let is_harmless = |c: char| (c.is_ascii_graphic() || c == ' ') && !"[]".contains(c);
    for line in [opening, closing] {
        assert!(line[1..line.len() - 1].chars().all(is_harmless), "{line}");
    }
}

fn hook_payload(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Ok(payload) = Payload::parse(&text) else {
        return;
    };
    for host in hosts::ALL {
        assert_ne!((host.read_input)(&payload).session.as_deref(), Some(""));
    }
}

fn bus_registry(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let parse = |bytes: &[u8]| {
        fs::write(folder.path().join(registry::FILE), bytes).unwrap();
        Registry::parse(&Snapshot::read(folder.path()).unwrap())
    };
    let Ok(before) = parse(input) else { return };
    before.agents.iter().for_each(|agent| _ = agent.process());
    let posts: Vec<_> = before
        .scratchpad
        .iter()
        .map(|(_, raw)| raw.clone())
        .collect();
    let after = parse(&before.with_scratchpad(&posts).unwrap()).expect("a rewritten bus parses");
    assert!(
        after
            .scratchpad
            .iter()
            .map(|(_, raw)| raw.get())
            .eq(posts.iter().map(|raw| raw.get()))
    );
    assert_eq!(after.agents.len(), before.agents.len());
}

fn friction_log(input: &[u8]) {
    let lines = input.iter().filter(|byte| **byte == b'\n').count();
    let mut position = Position::default();
    let first = position.advance(1, &input[..input.len() / 2]).len();
    let mut position = Position::from_bytes(&position.to_bytes());
    assert_eq!(first + position.advance(1, input).len(), lines);
    assert!(
        position.advance(2, input).is_empty(),
        "a copy of the log is not new"
    );
    assert!(Position::from_bytes(input).advance(1, input).len() <= lines);
}

/// The input is a worktree's `.git`, `commondir` and `HEAD`, parted by bars.
fn git_files(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().real_path().unwrap();
    for git_dir in ["own", "common"] {
        fs::create_dir(root.join(git_dir)).unwrap();
    }
    for (file, content) in [".git", "own/commondir", "own/HEAD"]
        .into_iter()
        .zip(input.split(|byte| *byte == b'|'))
    {
        fs::write(root.join(file), content).unwrap();
    }
    let checkout = Checkout::containing(&root).unwrap();
    assert!(root.starts_with(&checkout.root));
    assert!(checkout.git_dir.iter().all(|git_dir| git_dir.is_dir()));
    assert!(
        checkout
            .branch()
            .is_none_or(|branch| !branch.is_empty() && !branch.contains(char::is_control))
    );
}

fn git_patch(input: &[u8]) {
    let files = patch::parse(input, &RepositoryKey::of_first_commit(b""));
    for file in files.iter().map(|file| &file.change) {
        assert!(
            file.hunks
                .iter()
                .flatten()
                .all(|hunk| hunk.removed > 0 || hunk.added > 0)
        );
    }
    patch::parse_names(input);
}

fn change_summary(input: &[u8]) {
    let Ok(summary) = ChangeSummary::parse(&String::from_utf8_lossy(input)) else {
        return;
    };
    let lists = summary.files.iter().flat_map(|file| &file.hunks);
    for (hunks, diff) in lists.clone().zip(lists.rev()) {
        let back = lines::moved(hunks, &lines::inverted(diff));
        let ranges = lines::numbers(&back, diff);
        assert!(
            ranges
                .iter()
                .all(|[first, last]| 0 < *first && first <= last)
        );
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_check_holds_for_mutations_of_its_samples(
            sample: Index,
            edits in prop::collection::vec((any::<Index>(), 0..3usize, r#"[ -~\n\r\x00\x1bé]{0,3}"#), 0..3),
        ) {
            for check in ALL {
                let mut input = sample.get(check.samples).as_bytes().to_vec();
                for (place, removed, inserted) in &edits {
                    let start = place.index(input.len() + 1);
                    input.splice(start..input.len().min(start + removed), inserted.bytes());
                }
                (check.run)(&input);
            }
        }
    }
}
