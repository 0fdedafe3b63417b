//! Standard output and standard error, each written by a thread of its own.
//!
//! A write to a full pipe blocks. On the main thread that would stop the deadline and the signal handlers too.

use std::{
    io,
    io::Write,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
};

use tokio::sync::oneshot;

pub static STDOUT: LazyLock<Stream> = LazyLock::new(|| Stream::new(io::stdout()));
pub static STDERR: LazyLock<Stream> = LazyLock::new(|| Stream::new(io::stderr()));

pub struct Stream {
    queue: mpsc::Sender<Message>,
    queued_bytes: Arc<AtomicUsize>,
}

enum Message {
    Text(String),
    Flush(oneshot::Sender<io::Result<()>>),
}

impl Stream {
    fn new(mut sink: impl Write + Send + 'static) -> Self {
        let (queue, messages) = mpsc::channel();
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let stream = Self { queue, queued_bytes: queued_bytes.clone() };
        // If the thread cannot start, `flush` returns the error.
        let _ = thread::Builder::new().spawn(move || {
            let mut result = Ok(());
            for message in messages {
                match message {
                    Message::Text(text) => {
                        result = result.and_then(|()| sink.write_all(text.as_bytes()));
                        queued_bytes.fetch_sub(text.len(), Ordering::Relaxed);
                    }
                    Message::Flush(reply) => {
                        let _ = reply.send(std::mem::replace(&mut result, Ok(())).and_then(|()| sink.flush()));
                    }
                }
            }
        });
        stream
    }

    /// Queues the text for the writer thread. This never blocks.
    pub fn write(&self, text: String) {
        self.queued_bytes.fetch_add(text.len(), Ordering::Relaxed);
        let _ = self.queue.send(Message::Text(text));
    }

    /// How many queued bytes have not been written yet.
    pub fn backlog(&self) -> usize {
        self.queued_bytes.load(Ordering::Relaxed)
    }

    /// Waits until all queued text is written, and returns the first write error since the last flush.
    pub async fn flush(&self) -> io::Result<()> {
        let (reply, result) = oneshot::channel();
        let _ = self.queue.send(Message::Flush(reply));
        result.await.map_err(|_| io::Error::other("no thread could be started to write it"))?
    }
}
