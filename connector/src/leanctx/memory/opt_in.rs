//! Decides which items are from before a link opted in. Those stay on this machine.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::{diaries, files::Files, item::Item};
use crate::{
    home::{
        Home,
        config::Link,
        earlier_posts::{self, PostIds},
    },
    workstation::Workstation,
};

pub struct Earlier {
    moment: DateTime<Utc>,
    listed: PostIds,
}

impl Earlier {
    /// A link that was turned on by hand, or with another data folder, has no list. It starts now.
    pub fn of(home: &Home, link: &Link, files: &Files) -> Result<Self> {
        let moment = link.knowledge_moment();
        let name = list_name(files);
        let listed = match earlier_posts::load(home, moment, &name) {
            Some(listed) => listed,
            None => {
                let listed = list(files);
                earlier_posts::save(home, moment, &name, &listed)?;
                listed
            }
        };
        Ok(Self { moment, listed })
    }

    /// For a file that could not be read then, the item's time is all there is to go by.
    pub fn contains(&self, item: &Item, file: &Path) -> bool {
        self.listed.contains(&item.id())
            || (item.written_at < self.moment && self.listed.contains(&*file.to_string_lossy()))
    }
}

/// Tells this list from that of the bus's posts.
pub fn list_name(files: &Files) -> PathBuf {
    files.folder.join(diaries::FOLDER)
}

/// The items that there are now, and the files whose items cannot be known.
pub fn list(files: &Files) -> PostIds {
    let unreadable = files.unreadable().map(|path| path.to_string_lossy().into());
    files.item_ids().map(Into::into).chain(unreadable).collect()
}

/// So that a link which is turned off and on again by hand keeps what was written in between.
pub fn forget_ended(workstation: &Workstation, files: &Files) {
    let links = &workstation.config.links;
    let is_in_use = |moment| {
        let mut sharing = links.iter().filter(|link| link.shares_knowledge());
        sharing.any(|link| link.knowledge_moment() == moment)
    };
    for moment in links.iter().map(Link::knowledge_moment) {
        if !is_in_use(moment) {
            earlier_posts::remove(&workstation.home, moment, &list_name(files));
        }
    }
}
