//! Gathering a body that arrives in pieces.

use bytes::BytesMut;

/// How much room a body may get for each byte that has arrived.
const TRUST: usize = 32;

/// Appends a piece of a body that is said to have `to_come` more bytes.
///
/// Doubling would copy a large body again and again. Taking the peer's word at once would let it
/// claim memory with bytes that it never sends.
pub fn append_piece(body: &mut BytesMut, piece: &[u8], to_come: u64) {
    if body.capacity() - body.len() < piece.len() {
        let trusted = (body.len() + piece.len()).saturating_mul(TRUST);
        body.reserve(piece.len() + to_come.min(trusted as u64) as usize);
    }
    body.extend_from_slice(piece);
}
