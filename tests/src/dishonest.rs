//! A relay that lies. It stands in front of a real one, and changes its answers as a test says.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread,
};

use reqwest::Method;
use serde_json::Value;

use crate::{Api, Relay};

/// An answer on its way to a machine.
pub struct Served {
    /// The end of the path, after the vault's name and without the query.
    pub route: String,
    pub status: u16,
    pub json: Value,
}

type Lie = Box<dyn FnMut(&mut Served) + Send>;

pub struct DishonestRelay {
    pub url: String,
    lie: Arc<Mutex<Lie>>,
}

impl DishonestRelay {
    /// It is honest until [`Self::lie`].
    pub fn before(relay: &Relay) -> Self {
        let listener = TcpListener::bind(crate::relay::free_loopback()).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let lie: Arc<Mutex<Lie>> = Arc::new(Mutex::new(Box::new(|_| {})));
        let (api, weak) = (relay.anonymous(), Arc::downgrade(&lie));
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| weak.strong_count() > 0)
            {
                let (api, lie) = (api.clone(), weak.clone());
                thread::spawn(move || answer(&client, &api, &lie));
            }
        });
        Self { url, lie }
    }

    /// Replaces the last lie. It sees every answer that is JSON or empty.
    pub fn lie(&self, lie: impl FnMut(&mut Served) + Send + 'static) {
        *self.lie.lock().unwrap() = Box::new(lie);
    }

    /// Changes the list under `field` in each answer of a route.
    pub fn lie_in(
        &self,
        route: &str,
        field: &'static str,
        mut lie: impl FnMut(&mut Vec<Value>) + Send + 'static,
    ) {
        let route = route.to_owned();
        self.lie(move |served| {
            if let Some(Value::Array(list)) =
                served.json.get_mut(field).filter(|_| served.route == route)
            {
                lie(list);
            }
        });
    }
}

impl Drop for DishonestRelay {
    fn drop(&mut self) {
        // The connection ends the accepting loop, once the lie is gone.
        self.lie = Arc::new(Mutex::new(Box::new(|_| {})));
        TcpStream::connect(self.url.trim_start_matches("http://")).ok();
    }
}

fn answer(mut client: &TcpStream, api: &Api, lie: &Weak<Mutex<Lie>>) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = head
        .first()
        .map_or("", String::as_str)
        .split(' ')
        .collect::<Vec<_>>()[..]
    else {
        return Ok(());
    };
    let header = |name: &str| {
        head.iter()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    };
    let mut body = vec![0; header("content-length").map_or(0, |it| it.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let mut request = api
        .request(Method::from_bytes(method.as_bytes()).unwrap(), path)
        .body(body);
    for name in ["authorization", "content-type"] {
        request = header(name)
            .into_iter()
            .fold(request, |it, value| it.header(name, value));
    }
    let response = request.send().map_err(io::Error::other)?;
    let (mut status, headers) = (response.status().as_u16(), response.headers().clone());
    let mut body = response.bytes().map_err(io::Error::other)?.to_vec();

    let json = serde_json::from_slice(&body)
        .ok()
        .or(body.is_empty().then_some(Value::Null));
    if let Some((json, lie)) = json.zip(lie.upgrade()) {
        let path = path.split('?').next().unwrap();
        let route = path.splitn(5, '/').last().unwrap().into();
        let mut served = Served {
            route,
            status,
            json,
        };
        lie.lock().unwrap()(&mut served);
        status = served.status;
        body = match served.json {
            Value::Null => Vec::new(),
            json => json.to_string().into(),
        };
    }
    let relay_id = headers["hive-relay-id"].to_str().unwrap();
    let content_type = if status < 400 {
        "application/json"
    } else {
        "application/problem+json"
    };
    let head = format!(
        "HTTP/1.1 {status} Served\r\nconnection: close\r\nhive-relay-id: {relay_id}\r\n\
         content-type: {content_type}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    client.write_all(&[head.as_bytes(), &body].concat())
}
