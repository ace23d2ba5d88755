//! JSON-RPC batches, which revision 2025-03-26 requires and the MCP library does not read.
//!
//! The library gets a batch's messages one by one, and their responses leave as one array.

use std::io;
use std::sync::Arc;

use rmcp::model::ClientJsonRpcMessage;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

const BUFFER_BYTES: usize = 64 << 10;

/// Returns the library's end of standard input and output, and a task that ends when all that was
/// written there has been passed on.
pub fn stdio() -> (DuplexStream, JoinHandle<io::Result<()>>) {
    let (library, own) = tokio::io::duplex(BUFFER_BYTES);
    let (from_library, to_library) = tokio::io::split(own);
    let batches = Arc::<Mutex<OpenBatches>>::default();

    tokio::spawn(pass_input(to_library, Arc::clone(&batches)));
    (library, tokio::spawn(pass_output(from_library, batches)))
}

async fn pass_input(
    mut library: WriteHalf<DuplexStream>,
    batches: Arc<Mutex<OpenBatches>>,
) -> io::Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let messages = match serde_json::from_slice(&line) {
            Ok(Value::Array(messages)) if !messages.is_empty() => {
                let (valid, invalid): (Vec<_>, Vec<_>) = messages.into_iter().partition(is_valid);
                let errors = invalid.iter().map(invalid_request_error).collect();
                let mut batches = batches.lock().await;
                if let Some(array) = batches.open(&valid, errors) {
                    print(&array.to_string()).await?;
                }
                valid
            }
            Ok(message) => vec![message],
            Err(_) => {
                // The library says what is wrong with it.
                library.write_all(&[&line[..], b"\n"].concat()).await?;
                continue;
            }
        };

        for message in messages {
            // A request that is cancelled may get no response.
            if message["method"] == "notifications/cancelled" {
                let mut batches = batches.lock().await;
                if let Some(array) = batches.cancel(&message["params"]["requestId"]) {
                    print(&array.to_string()).await?;
                }
            }
            library.write_all(format!("{message}\n").as_bytes()).await?;
        }
    }
    library.shutdown().await
}

/// Whether the library will take a message without an error. It ignores an unknown notification.
fn is_valid(message: &Value) -> bool {
    let is_notification = message["method"].is_string() && message.get("id").is_none();
    is_notification || ClientJsonRpcMessage::deserialize(message).is_ok()
}

/// The library's own answer has no id, so it could not be put in its batch.
fn invalid_request_error(message: &Value) -> Value {
    let id = message
        .get("id")
        .filter(|id| id.is_string() || id.is_number());
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32600, "message": "Invalid request"}})
}

async fn pass_output(
    library: ReadHalf<DuplexStream>,
    batches: Arc<Mutex<OpenBatches>>,
) -> io::Result<()> {
    let mut lines = BufReader::new(library).lines();
    while let Some(line) = lines.next_line().await? {
        // The lock also keeps two lines from being written at once.
        let mut batches = batches.lock().await;
        if let Some(output) = batches.route(serde_json::from_str(&line)?) {
            print(&output.to_string()).await?;
        }
    }
    Ok(())
}

async fn print(line: &str) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    stdout.write_all(format!("{line}\n").as_bytes()).await?;
    stdout.flush().await
}

/// The batches that still lack a response.
#[derive(Default)]
struct OpenBatches(Vec<Batch>);

struct Batch {
    awaited_ids: Vec<Value>,
    responses: Vec<Value>,
}

impl OpenBatches {
    /// Starts a batch with the `errors` for its invalid members. Returns those if it awaits nothing.
    fn open(&mut self, messages: &[Value], errors: Vec<Value>) -> Option<Value> {
        let awaited_ids: Vec<Value> = messages
            .iter()
            .filter(|message| {
                let parsed = ClientJsonRpcMessage::deserialize(*message);
                matches!(parsed, Ok(ClientJsonRpcMessage::Request(_)))
            })
            .map(|request| request["id"].clone())
            .collect();

        if awaited_ids.is_empty() {
            return (!errors.is_empty()).then(|| errors.into());
        }
        self.0.push(Batch {
            awaited_ids,
            responses: errors,
        });
        None
    }

    /// Takes a message for the client, and returns what is to be sent now.
    fn route(&mut self, message: Value) -> Option<Value> {
        let id = message["id"].clone();
        match self.awaiting(&id) {
            Some(index) if message["method"].is_null() => {
                self.0[index].responses.push(message);
                self.stop_awaiting(index, &id)
            }
            _ => Some(message),
        }
    }

    /// Returns the responses of a batch that lacked only the one to `id`.
    fn cancel(&mut self, id: &Value) -> Option<Value> {
        self.stop_awaiting(self.awaiting(id)?, id)
    }

    fn awaiting(&self, id: &Value) -> Option<usize> {
        self.0
            .iter()
            .position(|batch| batch.awaited_ids.contains(id))
    }

    fn stop_awaiting(&mut self, index: usize, id: &Value) -> Option<Value> {
        let awaited_ids = &mut self.0[index].awaited_ids;
        awaited_ids.retain(|awaited| awaited != id);
        if !awaited_ids.is_empty() {
            return None;
        }

        let responses = self.0.remove(index).responses;
        (!responses.is_empty()).then(|| responses.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_answered_once_its_other_requests_are_cancelled() {
        let ping = |id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
        let pong = |id| json!({"jsonrpc": "2.0", "id": id, "result": {}});
        let mut batches = OpenBatches::default();
        assert_eq!(batches.open(&[ping(1), ping(2)], Vec::new()), None);

        assert_eq!(batches.route(pong(1)), None);
        assert_eq!(batches.route(pong(3)), Some(pong(3)));
        assert_eq!(batches.cancel(&json!(2)), Some(json!([pong(1)])));
    }
}
