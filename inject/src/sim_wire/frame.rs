//! One message on a stream: a 32-bit length, then that many bytes of postcard.

use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, Read, Write};

const HEADER: usize = size_of::<u32>();

pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; HEADER]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - HEADER).map_err(io::Error::other)?;
    frame[..HEADER].copy_from_slice(&length.to_le_bytes());
    stream.write_all(&frame)
}

/// Fails with `UnexpectedEof` when the peer has gone.
pub fn receive<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut header = [0; HEADER];
    stream.read_exact(&mut header)?;
    let length = u64::from(u32::from_le_bytes(header));
    // The buffer grows with the bytes that arrive, not with the length that was claimed.
    let mut body = Vec::with_capacity(length.min(1 << 16) as usize);
    if (stream.take(length).read_to_end(&mut body)? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&body).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim_wire::Request;

    #[test]
    fn a_message_arrives_whole_or_not_at_all() {
        let mut bytes = Vec::new();
        send(&mut bytes, &Request::Free { address: 77 }).unwrap();
        assert!(matches!(receive(&bytes[..]).unwrap(), Request::Free { address: 77 }));
        for cut in 0..bytes.len() {
            let error = receive::<Request>(&bytes[..cut]).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
