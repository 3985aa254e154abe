use chrono::Utc;
use proptest::{prelude::*, test_runner::RngSeed};
use uuid::Uuid;

use super::{
    files::{decrypt, encrypt, sealed_size},
    key_log::{Change, Holder, HolderKind, InviteTerms, KeyLog},
    *,
};
use crate::{
    entry::{NewEntry, Privacy, entry_id},
    limits,
    raw::{LogEntry, RawEntry},
};

fn holder(name: &str, seed: &Secret) -> Holder {
    let kind = match name {
        "invite" => HolderKind::Invite(InviteTerms {
            id: Uuid::new_v4(),
            uses: 1,
            expires_at: Utc::now(),
            replaces: None,
            is_ephemeral: false,
        }),
        name => HolderKind::Machine {
            id: Uuid::new_v4(),
            name: name.parse().unwrap(),
        },
    };
    Holder {
        kind,
        keys: seed.public_keys(),
    }
}

fn adding(holders: impl IntoIterator<Item = Holder>) -> Change {
    Change {
        add: holders.into_iter().collect(),
        remove: Vec::new(),
    }
}

/// The first of them has started the vault with them all.
fn team<const N: usize>(names: [&str; N]) -> [Keyring; N] {
    let seeds = names.map(|_| Secret::random());
    let first = Keyring::new(seeds[0].clone(), KeyLog::new("payments".parse().unwrap()));
    let holders = names
        .iter()
        .zip(&seeds)
        .map(|(name, seed)| holder(name, seed));
    let log = first.changed(adding(holders)).unwrap();
    seeds.map(|seed| Keyring::new(seed, log.clone()))
}

fn with_log(keyring: &Keyring, log: &KeyLog) -> Keyring {
    Keyring::new(keyring.seed().clone(), log.clone())
}

fn removing(keyring: &Keyring) -> Change {
    Change {
        add: Vec::new(),
        remove: vec![keyring.seed().public_keys().signing],
    }
}

fn message(body: &str) -> NewEntry {
    NewEntry::message("k".parse().unwrap(), "w".parse().unwrap(), body)
}

fn seal(keyring: &Keyring, entry: impl Into<RawEntry>) -> String {
    keyring
        .seal_entry(&entry.into(), Vec::new(), Utc::now())
        .unwrap()
        .body
        .clone()
}

fn open(keyring: &Keyring, body: &str) -> Result<String, Flaw> {
    keyring
        .open_body(body)
        .map(|signed| signed.sent.body.clone())
}

#[test]
fn only_a_current_holder_extends_the_log_and_an_invite_admits_one_machine() {
    let [laptop, desk, invite] = team(["laptop", "desk", "invite"]);
    let new = |name| holder(name, &Secret::random());
    let refusal = |signer: &Keyring, change| signer.changed(change).err().unwrap().0;
    assert!(refusal(&laptop, adding([new("desk")])).contains("taken"));
    assert!(refusal(&laptop, removing(&laptop)).contains("removes itself"));
    assert!(refusal(&invite, adding([new("one"), new("two")])).contains("one machine"));
    assert!(refusal(&invite, adding([new("invite")])).contains("one machine"));

    let spent = invite.changed(adding([new("cloud")])).unwrap();
    assert!(
        spent
            .find_current(&invite.seed().public_keys().signing)
            .is_none()
    );
    let mut without_desk = laptop.changed(removing(&desk)).unwrap();
    let late = desk.changed(adding([new("accomplice")])).unwrap();
    assert!(without_desk.append(late.records()[1].clone()).is_err());
    assert_eq!(without_desk.missing_from(&late), None);
    assert_eq!(without_desk.missing_from(team(["laptop"])[0].log()), None);
    assert_eq!(without_desk.missing_from(&spent), Some(removing(&desk)));
}

#[test]
fn a_removal_outlasts_a_merge_with_a_log_that_never_had_the_machine() {
    let [laptop, stale] = team(["laptop", "stale"]);
    let seed = Secret::random();
    let with_thief = laptop.changed(adding([holder("thief", &seed)])).unwrap();
    let thief = Keyring::new(seed, with_thief.clone());
    let own = with_log(&laptop, &with_thief)
        .changed(removing(&thief))
        .unwrap();
    assert_eq!(own.missing_from(laptop.log()), None);

    let fork = stale
        .changed(adding([holder("desk", &Secret::random())]))
        .unwrap();
    let merged = with_log(&laptop, &fork)
        .changed(own.missing_from(&fork).unwrap())
        .unwrap();
    assert!(
        merged
            .missing_from(&with_thief)
            .unwrap()
            .remove
            .contains(&thief.seed().public_keys().signing)
    );
}

#[test]
fn a_new_holder_opens_the_past_and_a_removed_one_neither_opens_nor_signs_the_future() {
    let [laptop, desk] = team(["laptop", "desk"]);
    let past = seal(&desk, message("past"));
    let seed = Secret::random();
    let log = laptop
        .changed(Change {
            add: vec![holder("cloud", &seed)],
            ..removing(&desk)
        })
        .unwrap();
    let (cloud, desk) = (Keyring::new(seed, log.clone()), with_log(&desk, &log));
    assert_eq!(open(&cloud, &past).unwrap(), "past");
    assert_eq!(
        open(&desk, &seal(&cloud, message("future"))),
        Err(Flaw::UnknownEpoch)
    );

    // Even if a member has leaked the new key to it.
    let mut leaked = desk;
    leaked.epochs = with_log(&cloud, &log).epochs;
    assert_eq!(
        open(&cloud, &seal(&leaked, message("forged"))),
        Err(Flaw::Unsigned)
    );
}

#[test]
fn what_is_sealed_opens_only_as_what_it_was_and_where_it_was() {
    let [laptop, desk, cloud] = team(["laptop", "desk", "cloud"]);
    let mut private = RawEntry::from(NewEntry {
        to: Some("@desk".parse().unwrap()),
        privacy: Some(Privacy::Private),
        ..message("private")
    });
    private.bind_to(desk.membership().unwrap().holder.relay_id().unwrap());
    let content = format!("{{}}\n{}", private.json());
    let sealed = seal(&laptop, private);
    assert_eq!(
        [&laptop, &desk, &cloud].map(|it| open(it, &sealed).is_ok()),
        [true, true, false]
    );

    let seal_as = |purpose| laptop.seal(purpose, &content, Utc::now(), None).unwrap();
    assert_eq!(
        open(&cloud, &seal_as(envelope::Purpose::Entry)),
        Err(Flaw::Undecryptable)
    );
    assert_eq!(
        open(&desk, &seal_as(envelope::Purpose::Summary)),
        Err(Flaw::Undecryptable)
    );
    let [same_name] = team(["laptop"]);
    assert_eq!(open(&same_name, &sealed), Err(Flaw::UnknownEpoch));
}

#[test]
fn one_bad_signature_among_many_costs_only_its_own_entry() {
    let [laptop, desk] = team(["laptop", "desk"]);
    let mut impostor = with_log(&desk, desk.log());
    impostor.keys.public = laptop.keys.public;
    let machine_id = laptop.membership().unwrap().holder.relay_id().unwrap();
    let served = [&laptop, &impostor, &laptop].map(|signer| {
        let sent = signer
            .seal_entry(&message("text").into(), Vec::new(), Utc::now())
            .unwrap();
        LogEntry {
            id: entry_id(laptop.log().vault(), machine_id, &sent.worker, &sent.key),
            seq: Some(1),
            machine: "laptop".parse().unwrap(),
            machine_id,
            stored_at: Utc::now(),
            expires_at: Utc::now(),
            sent,
        }
    });
    let flaws = |served: &[&LogEntry]| {
        Vec::from_iter(desk.open_entries(served).into_iter().map(Result::err))
    };
    assert_eq!(
        flaws(&served.each_ref()),
        [None, Some(Flaw::Unsigned), None]
    );
    assert_eq!(flaws(&[&served[0], &served[2]]), [None, None]);
    assert_eq!(flaws(&[&served[1]]), [Some(Flaw::Unsigned)]);
}

#[test]
fn the_largest_entry_fits_once_it_is_sealed() {
    let [laptop] = team(["laptop"]);
    let escaped = |bytes| "\u{1}".repeat(bytes);
    let largest = NewEntry {
        kind: "note".parse().unwrap(),
        data: Some(serde_json::json!({"name": "x".repeat(limits::DATA_BYTES - 20)})),
        metadata: [(String::new(), escaped(limits::METADATA_BYTES))].into(),
        ..message(&escaped(limits::BODY_BYTES))
    };
    largest.validate(laptop.log().vault()).unwrap();
    assert!(seal(&laptop, largest).len() <= limits::SEALED_BODY_BYTES);
}

#[test]
fn a_file_of_any_length_comes_back_and_one_that_is_cut_does_not() {
    let key = Secret::random();
    for length in [0, 1, 65_535, 65_536, 65_537, 131_072] {
        let plain: Vec<u8> = (0..length).map(|index| index as u8).collect();
        let (mut sealed, mut opened) = (Vec::new(), Vec::new());
        encrypt(&key, &plain[..], &mut sealed).unwrap();
        assert_eq!(sealed.len() as u64, sealed_size(length));
        decrypt(&key, &sealed[..], &mut opened).unwrap();
        assert_eq!(opened, plain);
        let cut = &sealed[..(sealed.len() - 1).min(65_552)];
        assert!(decrypt(&key, cut, Vec::new()).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_change_to_sealed_text_or_a_record_passes(place: prop::sample::Index, length in 0..4_usize, text in "\\PC{0,3}") {
        let [laptop] = team(["laptop"]);
        let changed = |original: &str| {
            let start = place.index(original.len());
            let mut changed = original.to_owned();
            changed.replace_range(start..original.len().min(start + length), &text);
            Some(changed).filter(|it| !it.eq_ignore_ascii_case(original))
        };
        if let Some(body) = changed(&seal(&laptop, message("text"))) {
            laptop.has_keys_for(&body);
            prop_assert!(open(&laptop, &body).is_err());
        }
        let mut record = laptop.log().records()[0].clone();
        if let Some(statement) = changed(&record.statement) {
            record.statement = statement;
            prop_assert!(KeyLog::new("payments".parse().unwrap()).append(record).is_err());
        }
    }
}
