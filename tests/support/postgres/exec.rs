//! Plays the kubelet's end of `exec`, in a proxy before the real API server.
//!
//! The server is asked first, so its authorization holds. The command runs once its input has ended.

use std::process::Output;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

use super::*;
use crate::support::proxy::{Exchange, Proxy};

struct Request {
    command: Vec<String>,
    input: Vec<u8>,
    answer: Sender<Output>,
}

pub struct Kubelet {
    requests: Mutex<Receiver<Request>>,
    /// For the user with the token that was given.
    pub kubeconfig: PathBuf,
    _proxy: Proxy,
}

impl Kubelet {
    pub fn new(ns: &Ns<'static>, token: &str) -> Self {
        let (sender, requests) = channel();
        let proxy = Proxy::before(&mut ns.clone(), move |exchange| {
            if !exchange.request.path.contains("/exec?") {
                return exchange.forward();
            }
            match exchange.upstream() {
                refusal @ (403, _) => exchange.answer(refusal),
                _ => serve(exchange, &sender),
            }
        });
        Self {
            requests: Mutex::new(requests),
            kubeconfig: ns.kubeconfig_for(&proxy.server.url, token),
            _proxy: proxy,
        }
    }

    /// Reports the pod's first container as running.
    pub fn start(&self, ns: &Ns, pod: &JobPod) {
        let container = json!({"name": pod.object()["spec"]["containers"][0]["name"], "state": {"running": {}}});
        let container = merged(
            container,
            json!({"ready": true, "restartCount": 0, "image": "any", "imageID": ""}),
        );
        let status = json!({"phase": "Running", "containerStatuses": [container]});
        ns.patch(
            &format!("pods/{}/status", text(&pod.object()["metadata"]["name"])),
            json!({"status": status}),
        );
    }

    /// Runs in the pod what is asked for, until `is_done`.
    pub fn serve(&self, pod: &JobPod, is_done: impl Fn() -> bool) {
        wait("the command to end", || {
            if let Ok(request) = self
                .requests
                .lock()
                .unwrap()
                .recv_timeout(Duration::from_millis(50))
            {
                let _ = request
                    .answer
                    .send(pod.exec(&request.command, &request.input));
            }
            is_done()
        });
    }

    /// Waits for a request, and ends its connection without an answer.
    pub fn hang_up(&self) {
        self.requests
            .lock()
            .unwrap()
            .recv_timeout(Duration::from_secs(60))
            .unwrap();
    }
}

fn serve(exchange: &mut Exchange, requests: &Sender<Request>) {
    let query = exchange.request.path.split_once('?').unwrap().1;
    let parameters: Vec<(String, String)> = url::form_urlencoded::parse(query.as_bytes())
        .into_owned()
        .collect();
    let accept = tungstenite::handshake::derive_accept_key(
        exchange.request.headers["sec-websocket-key"].as_bytes(),
    );
    let head = format!(
        "HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Accept: {accept}\r\nSec-WebSocket-Protocol: v5.channel.k8s.io\r\n\r\n"
    );
    exchange.client.write_all(head.as_bytes()).unwrap();
    let mut socket = WebSocket::from_raw_socket(&mut *exchange.client, Role::Server, None);

    let mut input = Vec::new();
    while parameters.contains(&("stdin".into(), "true".into())) {
        match socket.read().map(Message::into_data).as_deref() {
            Ok([0, bytes @ ..]) => input.extend(bytes),
            _ => break,
        }
    }
    let command = parameters
        .into_iter()
        .filter(|(name, _)| name == "command")
        .map(|(_, word)| word)
        .collect();
    let (answer, answered) = channel();
    let _ = requests.send(Request {
        command,
        input,
        answer,
    });
    let Ok(output) = answered.recv() else {
        return;
    };
    let status = match output.status.code().unwrap() {
        0 => json!({"status": "Success"}),
        code => {
            json!({"status": "Failure", "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]}})
        }
    };
    for (channel, bytes) in [
        (1, output.stdout),
        (2, output.stderr),
        (3, status.to_string().into()),
    ] {
        for chunk in bytes.chunks(32 << 10) {
            let _ = socket.send(Message::binary([&[channel], chunk].concat()));
        }
    }
}
