//! HTTP/1.1 by hand, so that a test or a benchmark says what each side sends, and when it stops.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// A side that waits this long has been left hanging, and the test fails.
const PATIENCE: Duration = Duration::from_secs(60);

/// One end of a connection.
pub struct Wire(BufReader<TcpStream>);

pub struct Message {
    /// The first line and the headers.
    pub head: String,
    pub body: Vec<u8>,
}

/// Starts a server on loopback that calls `answer` for each request.
pub fn serve(answer: impl Fn(Message, &mut Wire) + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let answer = Arc::new(answer);
    thread::spawn(move || {
        for stream in listener.incoming() {
            let answer = answer.clone();
            thread::spawn(move || {
                let mut wire = Wire::new(stream.unwrap());
                while let Ok(request) = wire.message() {
                    answer(request, &mut wire);
                }
            });
        }
    });
    address
}

impl Wire {
    fn new(stream: TcpStream) -> Wire {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Wire(BufReader::new(stream))
    }

    pub fn to(address: SocketAddr) -> Wire {
        Wire::new(TcpStream::connect(address).unwrap())
    }

    /// Sends a first line and headers, which are apart by newlines, and a body if there is one.
    pub fn send(&mut self, head: &str, body: Option<&[u8]>) {
        let framing = match body {
            Some(body) => format!("content-length: {}", body.len()),
            None => "transfer-encoding: chunked".to_owned(),
        };
        let head = format!("{head}\n{framing}\n\n").replace('\n', "\r\n");
        let message = [head.as_bytes(), body.unwrap_or_default()].concat();
        self.0.get_mut().write_all(&message).unwrap();
    }

    /// An empty chunk ends the body.
    pub fn send_chunk(&mut self, text: &str) {
        let chunk = format!("{:x}\r\n{text}\r\n", text.len());
        self.0.get_mut().write_all(chunk.as_bytes()).unwrap();
    }

    pub fn head(&mut self) -> io::Result<String> {
        let mut head = String::new();
        while !head.ends_with("\n\n") {
            head += &(self.line()? + "\n");
        }
        Ok(head)
    }

    pub fn chunk(&mut self) -> io::Result<Vec<u8>> {
        let size = usize::from_str_radix(&self.line()?, 16).unwrap();
        let chunk = self.bytes(size)?;
        self.line().map(|_| chunk)
    }

    /// The body that follows `head`.
    pub fn body(&mut self, head: &str) -> io::Result<Vec<u8>> {
        if !head.contains("transfer-encoding: chunked") {
            let size = head
                .lines()
                .find_map(|it| it.strip_prefix("content-length: "));
            return self.bytes(size.map_or(0, |size| size.parse().unwrap()));
        }
        let mut body = Vec::new();
        loop {
            match self.chunk()? {
                chunk if chunk.is_empty() => return Ok(body),
                chunk => body.extend(chunk),
            }
        }
    }

    pub fn message(&mut self) -> io::Result<Message> {
        let head = self.head()?;
        let body = self.body(&head)?;
        Ok(Message { head, body })
    }

    pub fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line.trim_end().to_owned()),
        }
    }

    fn bytes(&mut self, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}
