//! Bytes to text and back. Whatever decodes, encodes to the same bytes; what would need a guess is refused by name.

use encoding_rs::WINDOWS_1252;
use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;

pub const BOM: char = '\u{feff}';
const RESAVE: &str = "save the file as UTF-8";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
    Windows1252,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// With its byte-order mark, if it has one.
    pub text: String,
    pub encoding: Encoding,
}

/// Why some bytes are not text, or some text has no bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodingError {
    line: usize,
    message: String,
    help: &'static str,
}

impl EncodingError {
    /// A refusal at the end of `before`.
    fn after(before: &[u8], message: impl Into<String>, help: &'static str) -> Self {
        Self {
            line: 1 + before.iter().filter(|byte| **byte == b'\n').count(),
            message: message.into(),
            help,
        }
    }

    pub fn into_diagnostic(self, path: &str) -> Diagnostic {
        Diagnostic::error(path, self.line, self.message, self.help)
    }
}

pub fn decode(bytes: &[u8]) -> Result<Decoded, EncodingError> {
    let decoded = characters(bytes)?;
    // Read as one line, a whole inbox would be one entry, and a design would ask for nothing.
    if !decoded.text.contains('\n') && decoded.text.trim_end().contains('\r') {
        let help = "save the file with LF or CRLF line endings";
        return Err(EncodingError::after(
            b"",
            "its lines end in a lone carriage return",
            help,
        ));
    }
    Ok(decoded)
}

fn characters(bytes: &[u8]) -> Result<Decoded, EncodingError> {
    match bytes {
        [0xFF, 0xFE, 0, 0, ..]
        | [0, 0, 0xFE, 0xFF, ..]
        | [1..=255, 0, 0, 0, 1..=255, 0, 0, 0, ..]
        | [0, 0, 0, 1..=255, 0, 0, 0, 1..=255, ..] => {
            Err(EncodingError::after(b"", "the file is in UTF-32", RESAVE))
        }
        [0xFF | 0xFE] => Err(cut_short(b"", "UTF-16")),
        [0xFF, 0xFE, ..] => utf16(bytes, Encoding::Utf16Le, u16::from_le_bytes),
        [0xFE, 0xFF, ..] => utf16(bytes, Encoding::Utf16Be, u16::from_be_bytes),
        [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => Err(EncodingError::after(
            b"",
            "the file looks like UTF-16 with no byte-order mark",
            RESAVE,
        )),
        _ if bytes.contains(&0) => Err(binary(
            bytes.split(|byte| *byte == 0).next().unwrap_or_default(),
        )),
        _ => match str::from_utf8(bytes) {
            Ok(text) => Ok(Decoded {
                text: text.to_owned(),
                encoding: Encoding::Utf8,
            }),
            Err(error) if error.error_len().is_none() => Err(cut_short(bytes, "UTF-8")),
            Err(error) => legacy(bytes, error.valid_up_to()),
        },
    }
}

fn binary(before: &[u8]) -> EncodingError {
    EncodingError::after(
        before,
        "the file holds binary data, not text",
        "remove that data, or save the file as UTF-8 text",
    )
}

fn cut_short(before: &[u8], encoding: &str) -> EncodingError {
    let help =
        "if it is not still being written, retype its last character and end it with a line break";
    EncodingError::after(
        before,
        format!("the file ends in the middle of a {encoding} character"),
        help,
    )
}

fn utf16(
    bytes: &[u8],
    encoding: Encoding,
    unit: fn([u8; 2]) -> u16,
) -> Result<Decoded, EncodingError> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let mut characters = char::decode_utf16(pairs.iter().copied().map(unit));
    let mut text = String::with_capacity(pairs.len());
    while let Some(character) = characters.next() {
        match character {
            Ok('\0') => return Err(binary(text.as_bytes())),
            Ok(character) => text.push(character),
            Err(_) if characters.next().is_none() => {
                return Err(cut_short(text.as_bytes(), "UTF-16"));
            }
            Err(_) => {
                return Err(EncodingError::after(
                    text.as_bytes(),
                    "this line is not valid UTF-16",
                    RESAVE,
                ));
            }
        }
    }
    if odd.is_empty() {
        Ok(Decoded { text, encoding })
    } else {
        Err(cut_short(text.as_bytes(), "UTF-16"))
    }
}

/// Any bytes can be read as Windows-1252, so that reading is taken only when nothing speaks against it.
fn legacy(bytes: &[u8], first_bad: usize) -> Result<Decoded, EncodingError> {
    if let Some(at) = bytes
        .iter()
        .position(|byte| matches!(byte, 1..=8 | 0x0E..=0x19 | 0x1C..=0x1F))
    {
        return Err(binary(&bytes[..at]));
    }
    let mut good = 0;
    let mut bad = 0;
    for chunk in bytes.utf8_chunks() {
        good += chunk
            .valid()
            .chars()
            .filter(|character| !character.is_ascii())
            .count();
        bad += usize::from(!chunk.invalid().is_empty());
    }
    let high = bytes.iter().filter(|byte| !byte.is_ascii()).count();
    let other_script = high >= 8
        && high
            > bytes
                .iter()
                .filter(|byte| byte.is_ascii_alphabetic())
                .count();
    // Windows-1252 forms a valid UTF-8 sequence now and then by chance, as in `ß“`.
    if bytes.starts_with(b"\xEF\xBB\xBF") || good * 10 >= bad && (good >= bad || !other_script) {
        let message = format!(
            "the file is UTF-8, but this line holds the stray byte 0x{:02X}",
            bytes[first_bad]
        );
        return Err(EncodingError::after(
            &bytes[..first_bad],
            message,
            "retype that character and save the file as UTF-8",
        ));
    }
    if other_script
        || bytes
            .iter()
            .any(|byte| matches!(byte, 0x81 | 0x8D | 0x8F | 0x90 | 0x9D))
    {
        return Err(EncodingError::after(
            &bytes[..first_bad],
            "the file is not in UTF-8, UTF-16 or Windows-1252",
            RESAVE,
        ));
    }
    Ok(Decoded {
        text: WINDOWS_1252
            .decode_without_bom_handling(bytes)
            .0
            .into_owned(),
        encoding: Encoding::Windows1252,
    })
}

impl Encoding {
    /// A whole file. UTF-16 gets its byte-order mark back if the text lost it.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, EncodingError> {
        if matches!(self, Self::Utf16Le | Self::Utf16Be) && !text.starts_with(BOM) {
            return self.encode_part(&format!("{BOM}{text}"));
        }
        self.encode_part(text)
    }

    /// Text that goes after the start of a file.
    pub fn encode_part(self, text: &str) -> Result<Vec<u8>, EncodingError> {
        if let Some(at) = text.find('\0') {
            return Err(EncodingError::after(
                &text.as_bytes()[..at],
                "the new text holds a NUL character",
                "leave it out",
            ));
        }
        match self {
            Self::Utf8 => Ok(text.as_bytes().to_vec()),
            Self::Utf16Le => Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Windows1252 => {
                let mut bytes = vec![0; text.len() + 1];
                let (result, _, written) = WINDOWS_1252
                    .new_encoder()
                    .encode_from_utf8_without_replacement(text, &mut bytes, true);
                bytes.truncate(written);
                if let encoding_rs::EncoderResult::Unmappable(character) = result {
                    let message =
                        format!("the file is in Windows-1252, which cannot hold `{character}`");
                    return Err(EncodingError::after(&bytes, message, RESAVE));
                }
                Ok(bytes)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_each_encoding() {
        for (bytes, text, encoding) in [
            (
                b"\xEF\xBB\xBFa\r\n".as_slice(),
                "\u{feff}a\r\n",
                Encoding::Utf8,
            ),
            (b"\xFF\xFEa\0\xE9\0", "\u{feff}aé", Encoding::Utf16Le),
            (
                b"\xFE\xFF\0a\xD8\x3D\xDE\x00",
                "\u{feff}a😀",
                Encoding::Utf16Be,
            ),
            (
                b"\x93caf\xE9\x94 \x80\n",
                "“café” €\n",
                Encoding::Windows1252,
            ),
        ] {
            assert_eq!(
                decode(bytes),
                Ok(Decoded {
                    text: text.to_owned(),
                    encoding
                })
            );
            assert_eq!(encoding.encode(text).unwrap(), bytes);
        }
    }

    #[test]
    fn refuses_by_name_and_line() {
        for (bytes, line, cause) in [
            (b"\xFF\xFE\0\0a\0\0\0".as_slice(), 1, "UTF-32"),
            (b"a\0b\0", 1, "no byte-order mark"),
            (b"one\ntwo\0", 2, "binary"),
            (b"# A\r# B\r", 1, "carriage return"),
            (b"\x89PNG\x01\x02", 1, "binary"),
            (b"caf\xC3\xA9\n\nna\xEFve\n", 3, "stray byte 0xEF"),
            (b"\xEF\xBB\xBFna\xEFve\n", 1, "stray byte"),
            (b"one\ncaf\xC3", 2, "middle of a UTF-8"),
            (b"\xFF\xFEa\0\n\0b", 2, "middle of a UTF-16"),
            (b"\xFF\xFE\x3D\xD8a\0", 1, "not valid UTF-16"),
            (
                b"\xCF\xF0\xE8\xE2\xE5\xF2 \xEC\xE8\xF0\n",
                1,
                "not in UTF-8",
            ),
        ] {
            let refusal = decode(bytes).unwrap_err();
            assert!(refusal.line == line, "{bytes:?}: {refusal:?}");
            assert!(refusal.message.contains(cause), "{bytes:?}: {refusal:?}");
        }
        let refusal = Encoding::Windows1252.encode("é\n→").unwrap_err();
        assert!(refusal.line == 2);
        assert!(refusal.message.contains('→'));
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn what_decodes_encodes_to_the_same_bytes(mark in 0..3_usize, rest in prop::collection::vec(any::<u8>(), 0..12)) {
            let bytes = [[b"".as_slice(), b"\xFF\xFE", b"\xFE\xFF"][mark], &rest].concat();
            if let Ok(decoded) = decode(&bytes) {
                prop_assert_eq!(decoded.encoding.encode(&decoded.text).unwrap(), bytes);
            }
        }

        #[test]
        fn a_file_cut_anywhere_is_refused_or_read_as_its_start(text in "[a-z\né日😀]{1,12}", kind in 0..3_usize) {
            let text = if kind == 0 { text } else { format!("{BOM}{text}") };
            let bytes = [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be][kind].encode(&text).unwrap();
            for end in 0..=bytes.len() {
                prop_assert!(decode(&bytes[..end]).ok().is_none_or(|decoded| text.starts_with(&decoded.text)));
            }
        }
    }
}
