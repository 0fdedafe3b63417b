//! A webhook inside the test process, and a client that keeps the API server calling it.

use std::{
    collections::VecDeque,
    net::TcpListener,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use super::{Value, World, api, decoded, documents, encoded, eventually, fixtures, fixtures::Foreign, pause};
use crate::server::{self, Identity};

pub struct Webhook {
    pub port: u16,
    identity: Arc<Mutex<Option<Identity>>>,
    is_stopped: Arc<AtomicBool>,
}

impl Webhook {
    /// It drops every connection until it has a certificate.
    pub fn listen() -> Self {
        let listener = TcpListener::bind("0.0.0.0:0").unwrap();
        let webhook =
            Self { port: listener.local_addr().unwrap().port(), identity: Arc::default(), is_stopped: Arc::default() };
        let identity = webhook.identity.clone();
        thread::spawn(move || server::serve(&listener, || identity.lock().unwrap().clone()));
        webhook
    }

    pub fn serve(&self, cert: &str, key: &str) {
        *self.identity.lock().unwrap() = Some((cert.into(), key.into()));
    }

    /// Follows a Secret as a mounted one does: each change arrives `lag` late.
    pub fn follow(&self, world: &World, secret: &str, [_, cert, key]: [&'static str; 3], lag: Duration) {
        let (path, identity, is_stopped) =
            (world.path(&format!("secrets/{secret}")), self.identity.clone(), self.is_stopped.clone());
        thread::spawn(move || {
            let mut history = VecDeque::new();
            while !is_stopped.load(Ordering::Relaxed) {
                let data = &api::send("GET", &path, api::JSON, &Value::Null).1["data"];
                if data[cert].is_string() {
                    history.push_back((Instant::now(), (decoded(&data[cert]).into(), decoded(&data[key]).into())));
                }
                let mut current = identity.lock().unwrap();
                while let Some((_, next)) = history.pop_front_if(|(at, _)| current.is_none() || at.elapsed() >= lag) {
                    *current = Some(next);
                }
                drop(current);
                pause(100);
            }
        });
    }

    pub fn is_serving(&self, cert: &str) -> bool {
        self.identity.lock().unwrap().as_ref().is_some_and(|(served, _)| served == cert.as_bytes())
    }

    /// The keys of a `clientConfig` that reaches it.
    pub fn client(&self, path: &str) -> String {
        format!("url: 'https://127.0.0.1:{}/{path}'", self.port)
    }

    /// Makes a Service that leads to it, on its own port.
    pub fn behind_service(&self, world: &World, name: &str) {
        world.apply(&format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{ports: [{{port: {0}}}]}}}}\n---\n\
             {{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {{name: {name}, labels: {{kubernetes.io/service-name: {name}}}}},
               addressType: IPv4, ports: [{{port: {0}}}], endpoints: [{{addresses: [10.244.0.1]}}]}}",
            self.port
        ));
    }

    /// Installs the Widget CRD, and this as its fail-closed validating webhook.
    pub fn guard_widgets(&self, world: &World) {
        world.apply(&fixtures::crd("owner: {type: string}"));
        world.apply(&fixtures::configuration("Validating", &self.client("validate"), "Fail"));
    }

    /// Installs a Widget CRD, and this as a mutating webhook that changes every write. Returns once that is so.
    pub fn stamp_widgets(&self, world: &World, tls: &Foreign, crd: &str) {
        self.serve(&tls.cert, &tls.key);
        world.apply(crd);
        let client = format!("{}, caBundle: {}", self.client("stamp"), encoded(&tls.ca));
        world.apply(&fixtures::configuration("Mutating", &client, "Fail"));
        let probe = documents(&world.fill(&fixtures::widget("probe", ""))).remove(0);
        let path = world.path("widgets/probe?fieldManager=tests&dryRun=All");
        eventually("it stamps", || api::send("PATCH", &path, api::APPLY, &probe).1["metadata"]["labels"].is_object());
    }

    /// The part of a CRD's spec that has this convert its objects.
    pub fn conversion(&self, tls: &Foreign) -> String {
        self.serve(&tls.cert, &tls.key);
        let client = format!("{}, caBundle: {}", self.client("convert"), encoded(&tls.ca));
        format!(
            "conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {{{client}}}}}}},"
        )
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

/// Sends admission requests without pause. Each is one that the webhook denies, so each denial proves a call.
pub struct Traffic {
    is_stopped: Arc<AtomicBool>,
    /// The outcome of each request so far: `None` if the webhook answered, and else the error.
    outcomes: Arc<Mutex<Vec<Option<String>>>>,
}

impl Traffic {
    /// Starts once the webhook answers.
    pub fn start(world: &World) -> Self {
        let path = world.path("widgets/traffic?fieldManager=tests&dryRun=All");
        let probe = documents(&world.fill(&fixtures::widget("traffic", "owner: ''"))).remove(0);
        let call = move || api::send("PATCH", &path, api::APPLY, &probe).1["message"].to_string();
        let is_denial = |message: &str| message.contains("an owner is needed");
        eventually("the webhook answers", || is_denial(&call()));
        let traffic = Self { is_stopped: Arc::default(), outcomes: Arc::default() };
        let (is_stopped, outcomes) = (traffic.is_stopped.clone(), traffic.outcomes.clone());
        thread::spawn(move || {
            while !is_stopped.load(Ordering::Relaxed) {
                let failure = Some(call()).filter(|message| !is_denial(message));
                outcomes.lock().unwrap().push(failure);
            }
        });
        traffic
    }

    pub fn failures(&self) -> Vec<String> {
        self.outcomes.lock().unwrap().iter().flatten().cloned().collect()
    }

    /// Lets some more requests through, and returns all that failed.
    pub fn finish(self) -> Vec<String> {
        let sent = || self.outcomes.lock().unwrap().len();
        let before = sent();
        eventually("twenty more requests have been sent", || sent() > before + 20);
        self.failures()
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}
