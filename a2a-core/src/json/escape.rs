//! The escapes of JSON strings, found a block at a time where serde_json looks at each byte.

/// As wide as the vector registers that every 64-bit processor has.
const BLOCK_BYTES: usize = 16;

/// Appends the text with its escapes, and no quotes around it.
pub(super) fn append_escaped(buffer: &mut Vec<u8>, text: &str) {
    let mut rest = text.as_bytes();
    loop {
        let (plain, special) = rest.split_at(plain_len(rest));
        buffer.extend_from_slice(plain);
        let Some((&byte, after)) = special.split_first() else { return };
        append_escape(buffer, byte);
        rest = after;
    }
}

pub(super) fn needs_escape(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

/// How many bytes come before the first that needs an escape.
fn plain_len(bytes: &[u8]) -> usize {
    // With no early exit inside a block, the compiler tests all its bytes at once.
    let is_plain = |block: &&[u8; BLOCK_BYTES]| {
        block.iter().fold(0, |found, &byte| found | u8::from(needs_escape(byte))) == 0
    };
    let skipped = BLOCK_BYTES * bytes.as_chunks().0.iter().take_while(is_plain).count();
    skipped + bytes[skipped..].iter().take_while(|&&byte| !needs_escape(byte)).count()
}

fn append_escape(buffer: &mut Vec<u8>, byte: u8) {
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit % 16)];
    let letter = match byte {
        b'"' | b'\\' => byte,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => return buffer.extend([b'\\', b'u', b'0', b'0', hex(byte / 16), hex(byte)]),
    };
    buffer.extend([b'\\', letter]);
}
