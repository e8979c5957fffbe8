//! A loopback proxy in front of a test's own server, which cuts connections at chosen moments.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Pass,
    /// The server never gets these bytes.
    Cut,
    /// The server gets them, and its reply is lost.
    CutReply,
}

/// Returns the URL with the proxy in place of its server. `judge` sees what the client sends.
pub fn through(url: &str, judge: impl FnMut(&[u8]) -> Fate + Send + 'static) -> String {
    let server = url.split('/').nth(2).unwrap().rsplit('@').next().unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxied = url.replace(&server, &listener.local_addr().unwrap().to_string());
    let judge = Arc::new(Mutex::new(judge));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&server).unwrap();
            let (judge, doomed) = (judge.clone(), Arc::new(AtomicBool::new(false)));
            let reply_is_lost = doomed.clone();
            pump(&server, &client, move |_| !reply_is_lost.load(Ordering::SeqCst));
            pump(&client, &server, move |bytes| {
                let fate = judge.lock().unwrap()(bytes);
                doomed.fetch_or(fate == Fate::CutReply, Ordering::SeqCst);
                fate != Fate::Cut
            });
        }
    });
    proxied
}

fn pump(from: &TcpStream, to: &TcpStream, mut passes: impl FnMut(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && passes(&buffer[..length])
            && to.write_all(&buffer[..length]).is_ok()
        {}
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}

/// A judge that gives this fate to every `nth` message that holds `word`.
pub fn every(nth: u32, word: &'static str, fate: Fate) -> impl FnMut(&[u8]) -> Fate + Send {
    let mut seen = 0;
    move |bytes| {
        let holds = memchr::memmem::find(bytes, word.as_bytes()).is_some();
        seen += u32::from(holds);
        if holds && seen % nth == 0 { fate } else { Fate::Pass }
    }
}
