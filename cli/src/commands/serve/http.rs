//! An HTTP server that only answers `GET` and `HEAD`, and on which no client can spend much.
//!
//! One thread makes one answer at a time. Each connection carries one request, and the number of connections, the size of a
//! request and the time for it all have limits.

use crate::terminal::clean;
use anyhow::Result;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;
use tokio::task::{JoinHandle, LocalSet};

/// One more ends the oldest, so idle clients cannot keep a scraper out.
const MOST_CONNECTIONS: usize = 64;
const LARGEST_REQUEST: usize = 16 << 10;
const LONGEST_CONNECTION: Duration = Duration::from_secs(60);
/// The wait after a failure to accept, such as for lack of descriptors.
const RESPITE: Duration = Duration::from_millis(100);

pub struct Answer {
    status: StatusCode,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Answer {
    pub fn of(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self { status: StatusCode::OK, content_type, body: body.into() }
    }

    pub fn refusal(status: StatusCode, reason: &str) -> Self {
        Self { status, ..Self::of("text/plain; charset=utf-8", clean(reason) + "\n") }
    }
}

/// Calls `answer` with the path and the query of each request, for good.
pub fn serve(listener: std::net::TcpListener, answer: impl FnMut(&str, &str) -> Answer + 'static) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (answer, mut connections) = (Rc::new(RefCell::new(answer)), VecDeque::<JoinHandle<_>>::new());
    listener.set_nonblocking(true)?;
    LocalSet::new().block_on(&runtime, async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(RESPITE).await;
                continue;
            };
            connections.retain(|task| !task.is_finished());
            if connections.len() == MOST_CONNECTIONS {
                connections.pop_front().inspect(JoinHandle::abort);
            }
            let answer = answer.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(respond(&request, &mut *answer.borrow_mut())))
            });
            let mut settings = http1::Builder::new();
            settings.keep_alive(false).half_close(true).max_buf_size(LARGEST_REQUEST);
            let connection = settings.serve_connection(TokioIo::new(stream), service);
            connections.push_back(tokio::task::spawn_local(tokio::time::timeout(LONGEST_CONNECTION, connection)));
        }
    })
}

fn respond(request: &Request<Incoming>, answer: impl FnOnce(&str, &str) -> Answer) -> Response<Full<Bytes>> {
    let Answer { status, content_type, body } = match *request.method() {
        Method::GET | Method::HEAD => answer(request.uri().path(), request.uri().query().unwrap_or_default()),
        _ => Answer::refusal(StatusCode::METHOD_NOT_ALLOWED, "this server only reads"),
    };
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let headers = [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (ALLOW, "GET, HEAD")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    // Go's pprof shows the reason for a refusal only if it has this.
    response.headers_mut().insert("x-go-pprof", HeaderValue::from_static("1"));
    response
}
