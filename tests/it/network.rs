//! Proxies and certificates, for a chat worker. Every server and proxy is the test's own.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::has;

/// Reaches this machine, yet is no loopback address, so proxies apply to it.
const NOT_LOOPBACK: &str = "0.0.0.0";

/// Starts a server on loopback, and returns its port.
fn listen(handle: impl Fn(TcpStream) -> io::Result<()> + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            // A client that refuses the certificate hangs up.
            let _ = handle(stream.unwrap());
        }
    });
    port
}

/// Reads one request, and replies with a chat completion whose text is `name`.
fn answer(stream: impl Read + Write, name: &str) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head)? > "\r\n".len() {}
    if head.starts_with("CONNECT") {
        return write!(stream.get_mut(), "HTTP/1.1 503 Busy\r\n\r\n");
    }

    let head = head.to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    stream.read_exact(&mut vec![0; length.unwrap().parse().unwrap()])?;

    let body = json!({"choices": [{"message": {"content": name}, "finish_reason": "stop"}]});
    let body = body.to_string();
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}", body.len());
    write!(stream.get_mut(), "{head}\r\n\r\n{body}")?;
    stream.get_mut().flush()
}

/// Accepts a SOCKS 5 request for an IPv4 address, and then answers in the server's place.
fn answer_as_socks_proxy(mut stream: TcpStream) -> io::Result<()> {
    stream.read_exact(&mut [0; 3])?;
    stream.write_all(&[5, 0])?;
    stream.read_exact(&mut [0; 10])?;
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    answer(stream, "socks")
}

fn chat_project(url: &str, variables: &[(&str, &str)]) -> Scenario {
    let mut s = Scenario::new();
    let worker = format!("kind = \"openai\"\nurl = \"{url}\"\nmodel = \"small\"");
    s.configure("", "", &worker).inbox(headings(&["One"]));
    for (name, value) in variables {
        s.variables.push((name.to_string(), value.to_string()));
    }
    s
}

#[test]
fn proxy_variables_follow_the_usual_conventions() {
    let server = listen(|stream| answer(stream, "server"));
    let proxy = &*format!(
        "http://127.0.0.1:{}",
        listen(|stream| answer(stream, "proxy"))
    );
    let socks = &*format!("socks5://127.0.0.1:{}", listen(answer_as_socks_proxy));

    type Variables<'a> = &'a [(&'a str, &'a str)];
    let cases: [(&str, Variables, &str); 6] = [
        (NOT_LOOPBACK, &[("http_proxy", proxy)], "proxy"),
        (NOT_LOOPBACK, &[("HTTPS_PROXY", proxy)], "server"),
        (NOT_LOOPBACK, &[("all_proxy", socks)], "socks"),
        (
            NOT_LOOPBACK,
            &[("all_proxy", socks), ("http_proxy", proxy)],
            "proxy",
        ),
        (
            NOT_LOOPBACK,
            &[("http_proxy", proxy), ("no_proxy", ".example, 0.0.0.0/8")],
            "server",
        ),
        ("127.0.0.1", &[("http_proxy", proxy)], "server"),
    ];
    for (host, variables, expected) in cases {
        let s = chat_project(&format!("http://{host}:{server}/v1"), variables);
        s.fbatch(&["run"], 0);
        assert_eq!(
            s.run_file("one/output.md").trim(),
            expected,
            "{variables:?}"
        );
    }
}

#[test]
fn a_busy_proxy_pauses_the_worker_only_for_a_while() {
    let port = listen(|stream| answer(stream, "proxy"));
    let s = chat_project(
        &format!("https://{NOT_LOOPBACK}:{port}/v1"),
        &[("https_proxy", &format!("http://127.0.0.1:{port}"))],
    );

    let _watch = s.spawn(&["watch"]);
    until("the pause", || {
        s.summary_or_empty().contains("paused until")
    });
    has(&s.summary(), "tunnel error");
}

#[test]
fn a_machine_needs_no_root_certificates_of_its_own() {
    let port = listen(|stream| answer(stream, "server"));
    let no_roots = [("SSL_CERT_FILE", "/dev/null")];

    chat_project(&format!("http://127.0.0.1:{port}"), &no_roots).fbatch(&["run"], 0);

    // It gets as far as the handshake, which this server answers in plain text.
    let port = listen(|mut stream| {
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        // A close with unread data would reset the connection.
        io::copy(&mut stream, &mut io::sink()).map(drop)
    });
    let secure = chat_project(&format!("https://127.0.0.1:{port}"), &no_roots);
    has(
        &secure.fbatch(&["run"], 3).stderr,
        "if it speaks plain HTTP",
    );
}

#[test]
#[ignore = "needs openssl"]
fn a_private_authority_is_trusted_once_it_is_named() {
    let keys = Scenario::new();
    keys.issue_certificate("ca", "");
    keys.issue_certificate("other", "");
    keys.issue_certificate(
        "server",
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
         -addext subjectAltName=IP:127.0.0.1",
    );
    let path = |name: &str| keys.base().join("home").join(name).display().to_string();

    let certificate = CertificateDer::from_pem_file(path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(path("server.key")).unwrap();
    #[allow(deprecated, reason = "it is the provider that fbatch is built with")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let config = Arc::new(config.unwrap());
    let port = listen(move |stream| {
        let connection = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
        answer(rustls::StreamOwned::new(connection, stream), "server")
    });
    let project = |host: &str, variable: &str, name: &str| {
        chat_project(
            &format!("https://{host}:{port}"),
            &[(variable, &path(name))],
        )
    };

    let untrusted = project("127.0.0.1", "SSL_CERT_FILE", "other.pem").fbatch(&["run"], 3);
    has(&untrusted.stderr, "its certificate is not trusted");
    let misnamed = project("localhost", "SSL_CERT_FILE", "ca.pem").fbatch(&["run"], 3);
    has(&misnamed.stderr, "its certificate is for another name");

    project("127.0.0.1", "SSL_CERT_FILE", "ca.pem").fbatch(&["run"], 0);
    project("127.0.0.1", "SSL_CERT_DIR", "").fbatch(&["run"], 0);
}
