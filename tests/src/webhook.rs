//! A web server that records what is posted to it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use reqwest::Url;

use crate::eventually;

#[derive(Debug, Clone)]
pub struct Post {
    pub url: Url,
    pub body: String,
    /// What it was answered.
    pub status: u16,
}

struct Record {
    status: u16,
    posts: Vec<Post>,
}

pub struct WebhookServer {
    pub url: String,
    record: Arc<Mutex<Record>>,
}

impl WebhookServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind(crate::relay::free_loopback()).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let record = Arc::new(Mutex::new(Record {
            status: 200,
            posts: Vec::new(),
        }));
        let (base, shared) = (url.clone(), record.clone());
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|client| _ = answer(&client, &base, &shared))
        });
        Self { url, record }
    }

    pub fn answer_with(&self, status: u16) {
        self.record.lock().unwrap().status = status;
    }

    /// Waits until `count` posts to `path` have been answered with `status`, and returns them all.
    #[track_caller]
    pub fn wait_for(&self, path: &str, status: u16, count: usize) -> Vec<Post> {
        eventually(&format!("{path} has {count} posts"), || {
            let mut posts = self.record.lock().unwrap().posts.clone();
            posts.retain(|post| post.url.path() == path && post.status == status);
            (posts.len() >= count).then_some(posts)
        })
    }
}

fn answer(mut client: &TcpStream, base: &str, record: &Mutex<Record>) -> Option<()> {
    let mut request = BufReader::new(client);
    let lines = (&mut request).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first()?.strip_prefix("POST ")?.split(' ').next()?;
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = String::new();
    request
        .take(length.parse().ok()?)
        .read_to_string(&mut body)
        .ok()?;
    let mut record = record.lock().unwrap();
    let (url, status) = (format!("{base}{target}").parse().ok()?, record.status);
    record.posts.push(Post { url, body, status });
    write!(
        client,
        "HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
    )
    .ok()
}
