//! A second real API server on the same etcd, whose watches are late.
//!
//! It reads and writes etcd at once, as any server does. What it knows of CRDs, webhooks and roles comes from
//! watches, and a relay holds those back.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use crate::support::{World, api, eventually, process, process::Running, variable};

pub struct LaggingServer {
    _process: Running,
    lag_millis: Arc<AtomicU64>,
}

impl LaggingServer {
    pub fn start(world: &World) -> Self {
        let (listener, lag_millis) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU64::new(0)));
        let arguments = format!(
            "--etcd-servers http://{} --secure-port {} --advertise-address 10.244.0.1 --endpoint-reconciler-type none \
             --watch-cache=false --service-cluster-ip-range 10.96.0.0/16 --tls-cert-file api.crt --tls-private-key-file api.key \
             --token-auth-file tokens.csv --client-ca-file ca.crt --authorization-mode RBAC --service-account-key-file accounts.key \
             --service-account-signing-key-file accounts.key --service-account-issuer https://kubernetes.default.svc",
            listener.local_addr().unwrap(),
            api::SECOND_SERVER
        );
        let lag = lag_millis.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| relay(client, lag.clone())));
        let mut process =
            process::start(world.command("kube-apiserver", &arguments).current_dir(variable("E2E_DIR")), "");
        eventually("the second server is ready", || {
            assert!(process.is_running(), "{}", process.log());
            Self::status("/readyz") == 200
        });
        Self { _process: process, lag_millis }
    }

    pub fn lag_by(&self, lag: Duration) {
        self.lag_millis.store(lag.as_millis().try_into().unwrap(), Ordering::Relaxed);
    }

    /// Its answer to a GET, or 0 if it gives none.
    pub fn status(path: &str) -> u16 {
        api::exchange_with_second(http::Request::get(path).body(Vec::new()).unwrap())
            .map_or(0, |it| it.status().as_u16())
    }
}

/// The stream that a frame carries data of, and whether it ends that stream.
type Data = (u32, bool);

/// One whole HTTP/2 frame.
fn read_frame(from: &mut TcpStream) -> Option<(Vec<u8>, Option<Data>)> {
    let mut head = [0; 9];
    from.read_exact(&mut head).ok()?;
    let [a, b, c, kind, flags, stream @ ..] = head;
    let mut frame = head.to_vec();
    from.take(u32::from_be_bytes([0, a, b, c]).into()).read_to_end(&mut frame).ok()?;
    Some((frame, (kind == 0).then_some((u32::from_be_bytes(stream), flags & 1 == 1))))
}

/// A gRPC watch is a stream that the client never ends. The data that etcd sends on those is delayed.
fn relay(mut client: TcpStream, lag_millis: Arc<AtomicU64>) {
    let mut etcd = TcpStream::connect("127.0.0.1:2379").unwrap();
    client.set_nodelay(true).and(etcd.set_nodelay(true)).unwrap();
    let (mut from_etcd, to_client) = (etcd.try_clone().unwrap(), Arc::new(Mutex::new(client.try_clone().unwrap())));
    let (watches, (delay, delayed)) = (Arc::new(Mutex::new(BTreeSet::new())), mpsc::channel::<(Instant, Vec<u8>)>());

    let open = watches.clone();
    thread::spawn(move || -> Option<()> {
        let mut preface = [0; 24];
        client.read_exact(&mut preface).and_then(|()| etcd.write_all(&preface)).ok()?;
        loop {
            let (frame, data) = read_frame(&mut client)?;
            match data {
                Some((stream, true)) => drop(open.lock().unwrap().remove(&stream)),
                Some((stream, false)) => drop(open.lock().unwrap().insert(stream)),
                None => {}
            }
            etcd.write_all(&frame).ok()?;
        }
    });
    let late = to_client.clone();
    thread::spawn(move || {
        delayed.iter().try_for_each(|(due, frame)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            late.lock().unwrap().write_all(&frame)
        })
    });
    thread::spawn(move || -> Option<()> {
        loop {
            let (frame, data) = read_frame(&mut from_etcd)?;
            if data.is_some_and(|(stream, _)| watches.lock().unwrap().contains(&stream)) {
                delay.send((Instant::now() + Duration::from_millis(lag_millis.load(Ordering::Relaxed)), frame)).ok()?;
            } else {
                to_client.lock().unwrap().write_all(&frame).ok()?;
            }
        }
    });
}
