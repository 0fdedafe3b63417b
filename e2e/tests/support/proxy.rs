//! A proxy between hookwright and the real API server, which does harm on demand.

use std::{
    io::{BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use super::{World, api};
use crate::server::read_message;

pub struct Seen {
    pub method: String,
    pub uri: String,
    /// The body, as it was sent.
    pub body: String,
}

impl Seen {
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.uri.contains("dryRun")
    }
}

pub enum Harm {
    None,
    /// Answer in the server's place, with this status, these header lines and this body.
    Reply(u16, &'static str, String),
    /// Close the connection before the server sees the request.
    Reset,
    /// Let the server act, then close the connection.
    LoseReply,
    /// Let the server act, run this, and close the connection.
    AfterWrite(Box<dyn FnOnce() + Send>),
    /// Pass it to the second API server.
    Divert,
    /// Send the start of a reply, and never the rest.
    Stall,
}

type Policy = Arc<Mutex<dyn FnMut(&Seen) -> Harm + Send>>;

/// Returns the flag that sends a run of hookwright through the proxy.
pub fn start(world: &World, policy: impl FnMut(&Seen) -> Harm + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flag = world.via(&format!("http://{}", listener.local_addr().unwrap()));
    start_on(listener, policy);
    flag
}

pub fn start_on(listener: TcpListener, policy: impl FnMut(&Seen) -> Harm + Send + 'static) {
    let policy: Policy = Arc::new(Mutex::new(policy));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let policy = policy.clone();
            thread::spawn(move || relay(stream, &policy));
        }
    });
}

fn relay(mut stream: TcpStream, policy: &Policy) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    loop {
        let (head, body) = read_message(&mut reader).ok()?;
        let mut words = head.split(' ');
        let seen = Seen {
            method: words.next()?.into(),
            uri: words.next()?.into(),
            body: String::from_utf8_lossy(&body).into(),
        };
        let harm = policy.lock().unwrap()(&seen);
        let exchange = if matches!(harm, Harm::Divert) { api::exchange_with_second } else { api::exchange };
        let forward = || {
            let headers = head.lines().skip(1).filter_map(|line| line.split_once(": "));
            let passed = headers.filter(|(name, _)| !["host", "authorization"].contains(name));
            let request = http::Request::builder().method(&*seen.method).uri(&seen.uri);
            exchange(passed.fold(request, |request, (name, value)| request.header(name, value)).body(body).ok()?)
        };
        let (status, headers, body) = match harm {
            Harm::None | Harm::Divert => forward().map(|reply| (reply.status().as_u16(), "", reply.into_body()))?,
            Harm::Reply(status, headers, body) => (status, headers, body.into()),
            Harm::Reset => return None,
            Harm::LoseReply => return forward().map(drop),
            Harm::AfterWrite(then) => return forward().map(|_| then()),
            Harm::Stall => {
                stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n{").ok()?;
                return reader.read(&mut [0]).ok().map(drop);
            }
        };
        let head = format!(
            "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\n{headers}Content-Length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).ok()?;
    }
}

/// An HTTP proxy that tunnels to the test cluster's API server and nowhere else. Returns its port and what was asked of it.
pub fn tunnel() -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, asked) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let result = (listener.local_addr().unwrap().port(), asked.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let Ok((head, _)) = read_message(&mut BufReader::new(&client)) else { continue };
            asked.lock().unwrap().push(head);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect("10.244.0.1:6443").unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || std::io::copy(&mut from, &mut to).is_ok());
            }
        }
    });
    result
}
