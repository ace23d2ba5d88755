//! Decodes the user's files, and encodes edits back into the encoding that each file has.
//!
//! A file is read only if its text encodes back to the same bytes, so a rewrite changes nothing but
//! the edit. UTF-8 and UTF-16 with a byte-order mark are certain. Any other encoding is a guess,
//! which [`Encoding::warning`] names.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{DecoderResult, EncoderResult, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;

/// The byte-order mark.
pub const BOM: char = '\u{feff}';

/// Tells the detector to prefer Windows-1252. Otherwise its guess for a few accented letters shifts
/// as entries come and go, and the entries' keys would shift with it.
const WESTERN_DOMAIN: &[u8] = b"fr";

const SAVE_AS_UTF8: &str = "save the file as UTF-8";
/// The spare room that a codec needs in its output to make progress.
const MAX_CHAR_BYTES: usize = 4;

/// A file's character encoding. It is stored in the intents of `fs::rewrite`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
    Windows1252,
    /// Another legacy encoding, such as Shift_JIS.
    Other(#[serde(with = "by_name")] &'static encoding_rs::Encoding),
}

/// A file's text and the encoding that it was read in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// With its byte-order mark, if it has one.
    pub text: String,
    pub encoding: Encoding,
}

/// Bytes that cannot be read as text, or text that an encoding cannot hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodingError {
    line: usize,
    kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum ErrorKind {
    #[error("the file holds binary data, or is in UTF-32, or in UTF-16 with no byte-order mark")]
    Binary,
    #[error("its lines end in a lone carriage return")]
    LoneCarriageReturn,
    #[error("the file ends in the middle of a {} character", .0.name())]
    Truncated(Encoding),
    #[error("the file is UTF-8, but this line holds the stray byte 0x{0:02X}")]
    StrayByte(u8),
    #[error("this line is not valid {}", .0.name())]
    Malformed(Encoding),
    #[error("the file seems to be in {}, but could not be written back unchanged", .0.name())]
    Lossy(Encoding),
    #[error("the new text holds a NUL character")]
    Nul,
    #[error("the file is in {}, which cannot hold `{}`", .0.name(), .1)]
    Unmappable(Encoding, char),
}

impl ErrorKind {
    /// Places the error on the line that `before` ends on.
    fn after(self, before: impl AsRef<[u8]>) -> EncodingError {
        let newlines = before.as_ref().iter().filter(|byte| **byte == b'\n');
        EncodingError {
            line: 1 + newlines.count(),
            kind: self,
        }
    }

    fn help(self) -> &'static str {
        match self {
            Self::Binary => "remove that data, or save the file as UTF-8 text",
            Self::LoneCarriageReturn => "save the file with LF or CRLF line endings",
            Self::Truncated(_) => {
                "if it is not still being written, retype its last character and end it with a line break"
            }
            Self::StrayByte(_) => "retype that character and save the file as UTF-8",
            Self::Nul => "leave it out",
            Self::Malformed(_) | Self::Lossy(_) | Self::Unmappable(..) => SAVE_AS_UTF8,
        }
    }
}

impl EncodingError {
    pub fn into_diagnostic(self, path: &str) -> Diagnostic {
        Diagnostic::error(path, self.line, self.kind.to_string(), self.kind.help())
    }
}

/// Decodes a whole file.
pub fn decode(bytes: &[u8]) -> Result<Decoded, EncodingError> {
    let decoded = detect_and_decode(bytes)?;

    // Read as one line, a whole inbox would be one entry, and a design would ask for nothing.
    if !decoded.text.contains('\n') && decoded.text.trim_end().contains('\r') {
        return Err(ErrorKind::LoneCarriageReturn.after(""));
    }
    Ok(decoded)
}

/// Decodes a file that is only searched, and never written back. A stray byte then spoils one
/// character, and not the whole file.
pub fn decode_lossy(bytes: &[u8]) -> String {
    match decode(bytes) {
        Ok(decoded) => decoded.text,
        Err(_) => String::from_utf8_lossy(bytes).into_owned(),
    }
}

fn detect_and_decode(bytes: &[u8]) -> Result<Decoded, EncodingError> {
    let bom = encoding_rs::Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    if bom == Some(UTF_16LE) {
        return Encoding::Utf16Le.decode(bytes);
    }
    if bom == Some(UTF_16BE) {
        return Encoding::Utf16Be.decode(bytes);
    }
    // Half a byte-order mark: the file is still being written.
    if matches!(bytes, [0xFF | 0xFE]) {
        return Err(ErrorKind::Truncated(Encoding::Utf16Le).after(""));
    }

    let error = match str::from_utf8(bytes) {
        Ok(text) => return Decoded::unless_binary(text.to_owned(), Encoding::Utf8),
        Err(error) => error,
    };
    if let Some(index) = bytes.iter().position(|byte| is_binary(*byte)) {
        return Err(ErrorKind::Binary.after(&bytes[..index]));
    }

    let (valid, rest) = bytes.split_at(error.valid_up_to());
    if error.error_len().is_none() {
        return Err(ErrorKind::Truncated(Encoding::Utf8).after(valid));
    }
    let encoding = guess(bytes);
    if bom.is_some() || is_damaged_utf8(bytes, encoding) {
        return Err(ErrorKind::StrayByte(rest[0]).after(valid));
    }

    let decoded = encoding.decode(bytes)?;
    if encoding.encode_part(&decoded.text).as_deref() != Ok(bytes) {
        return Err(ErrorKind::Lossy(encoding).after(valid));
    }
    Ok(decoded)
}

/// Whether `byte` is a control character that text in a legacy encoding never holds.
fn is_binary(byte: u8) -> bool {
    matches!(byte, 0..=8 | 0x0E..=0x19 | 0x1C..=0x1F)
}

/// Guesses the encoding of bytes that are not valid UTF-8.
fn guess(bytes: &[u8]) -> Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);

    match detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Deny) {
        encoding if encoding == WINDOWS_1252 => Encoding::Windows1252,
        // A sign and the letter after it, as in `µm`, can pass for one Chinese character.
        encoding if !encoding.is_single_byte() && !has_double_byte_run(bytes) => {
            Encoding::Windows1252
        }
        encoding => Encoding::Other(encoding),
    }
}

/// Whether `bytes` could hold two double-byte characters in a row.
fn has_double_byte_run(bytes: &[u8]) -> bool {
    bytes
        .windows(3)
        .any(|window| !window[0].is_ascii() && !window[2].is_ascii())
}

/// Whether `bytes` are more likely UTF-8 with stray bytes than text in `guess`. Reading such a file
/// in another encoding would change the keys of its entries, and run paid work again.
fn is_damaged_utf8(bytes: &[u8], guess: Encoding) -> bool {
    let mut valid = 0;
    let mut invalid = 0;
    for chunk in bytes.utf8_chunks() {
        valid += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        invalid += usize::from(!chunk.invalid().is_empty());
    }

    // Single-byte text seldom forms valid UTF-8 by chance, as in `ß“`. Double-byte text often does.
    let weight = if guess.codec().is_single_byte() {
        10
    } else {
        1
    };
    valid * weight >= invalid
}

impl Decoded {
    fn unless_binary(text: String, encoding: Encoding) -> Result<Self, EncodingError> {
        match text.find('\0') {
            Some(index) => Err(ErrorKind::Binary.after(&text[..index])),
            None => Ok(Self { text, encoding }),
        }
    }
}

impl Encoding {
    /// A warning for the file at `path`, if this encoding was a guess.
    pub fn warning(self, path: &str) -> Option<Diagnostic> {
        self.is_guess().then(|| {
            let message = format!("the file is not in UTF-8, and was read as {}", self.name());
            Diagnostic::warning(path, 1, message, SAVE_AS_UTF8)
        })
    }

    /// Encodes a whole file. UTF-16 gets its byte-order mark back if the text lost it.
    ///
    /// If an edit leaves too little for a guessed encoding to be guessed again, the result is
    /// UTF-8, so that the remaining entries keep their text and their keys.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, EncodingError> {
        if matches!(self, Self::Utf16Le | Self::Utf16Be) && !text.starts_with(BOM) {
            return self.encode_part(&format!("{BOM}{text}"));
        }

        let bytes = self.encode_part(text)?;
        if self.is_guess() && !detect_and_decode(&bytes).is_ok_and(|read| read.text == text) {
            return Self::Utf8.encode_part(text);
        }
        Ok(bytes)
    }

    /// Encodes text that goes after the start of a file.
    pub fn encode_part(self, text: &str) -> Result<Vec<u8>, EncodingError> {
        if let Some(index) = text.find('\0') {
            return Err(ErrorKind::Nul.after(&text[..index]));
        }

        match self {
            Self::Utf8 => Ok(text.as_bytes().to_vec()),
            // `encoding_rs` decodes UTF-16 but does not encode it.
            Self::Utf16Le => Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Windows1252 | Self::Other(_) => self.encode_legacy(text),
        }
    }

    fn encode_legacy(self, text: &str) -> Result<Vec<u8>, EncodingError> {
        let mut encoder = self.codec().new_encoder();
        let mut bytes = Vec::new();
        let mut rest = text;
        loop {
            bytes.reserve(rest.len() + MAX_CHAR_BYTES);
            let (result, read) =
                encoder.encode_from_utf8_to_vec_without_replacement(rest, &mut bytes, true);
            match result {
                EncoderResult::InputEmpty => return Ok(bytes),
                EncoderResult::OutputFull => rest = &rest[read..],
                EncoderResult::Unmappable(c) => {
                    return Err(ErrorKind::Unmappable(self, c).after(bytes));
                }
            }
        }
    }

    /// Decodes `bytes` in this encoding, and keeps any byte-order mark.
    fn decode(self, bytes: &[u8]) -> Result<Decoded, EncodingError> {
        let mut decoder = self.codec().new_decoder_without_bom_handling();
        let mut text = String::new();
        let mut rest = bytes;
        loop {
            text.reserve(rest.len() + MAX_CHAR_BYTES);
            let (result, read) =
                decoder.decode_to_string_without_replacement(rest, &mut text, false);
            match result {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => rest = &rest[read..],
                DecoderResult::Malformed(..) => return Err(ErrorKind::Malformed(self).after(text)),
            }
        }

        // Ending the stream separately distinguishes a truncated character from a wrong one.
        text.reserve(MAX_CHAR_BYTES);
        let (result, _) = decoder.decode_to_string_without_replacement(&[], &mut text, true);
        if result != DecoderResult::InputEmpty {
            return Err(ErrorKind::Truncated(self).after(text));
        }
        Decoded::unless_binary(text, self)
    }

    fn is_guess(self) -> bool {
        matches!(self, Self::Windows1252 | Self::Other(_))
    }

    fn codec(self) -> &'static encoding_rs::Encoding {
        match self {
            Self::Utf8 => UTF_8,
            Self::Utf16Le => UTF_16LE,
            Self::Utf16Be => UTF_16BE,
            Self::Windows1252 => WINDOWS_1252,
            Self::Other(codec) => codec,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Utf16Le | Self::Utf16Be => "UTF-16",
            Self::Windows1252 => "Windows-1252",
            Self::Other(codec) => codec.name(),
        }
    }
}

/// Stores an `encoding_rs` encoding as its name.
mod by_name {
    use encoding_rs::Encoding;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(
        encoding: &&'static Encoding,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(encoding.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<&'static Encoding, D::Error> {
        let name = String::deserialize(deserializer)?;
        Encoding::for_label(name.as_bytes()).ok_or_else(|| D::Error::custom("unknown encoding"))
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251};
    use proptest::prelude::*;

    use super::*;

    const RUSSIAN: &str = "# Проверить данные\nНайти ошибки в отчёте\n";

    #[test]
    fn each_encoding_is_read_and_written_back() {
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
    fn other_scripts_are_detected_and_named_in_a_warning() {
        for (text, codec) in [
            (RUSSIAN, WINDOWS_1251),
            ("# Příliš žluťoučký kůň úpěl\n", WINDOWS_1250),
            ("# 地図を直す\nこれは日本語の文章です。\n", SHIFT_JIS),
            ("# 检查数据\n请找出报告中的错误，并且修改。\n", GBK),
        ] {
            let (bytes, ..) = codec.encode(text);
            let decoded = decode(&bytes).unwrap();
            let warning = decoded.encoding.warning("pending.md").unwrap();

            assert_eq!(decoded.text, text);
            assert_eq!(decoded.encoding.encode(text).unwrap(), *bytes);
            assert!(warning.message.contains(codec.name()), "{warning}");
        }
        assert_eq!(Encoding::Utf16Le.warning("pending.md"), None);
    }

    #[test]
    fn western_text_reads_the_same_whatever_entry_is_beside_it() {
        let titles = [
            "Café",
            "naïve",
            "œuvre",
            "“quoted”…",
            "£5",
            "½ cup",
            "Þórður",
            "Škoda",
            "Größe",
            "10 µm",
        ];
        for first in titles {
            for second in titles {
                let text = format!("- {first}\n- {second}\n");
                let (bytes, ..) = WINDOWS_1252.encode(&text);
                assert_eq!(decode(&bytes).unwrap().text, text);
            }
        }
    }

    #[test]
    fn text_too_short_to_be_detected_again_becomes_utf8() {
        let bytes = Encoding::Other(WINDOWS_1251).encode("# Да\n").unwrap();
        assert_eq!(bytes, "# Да\n".as_bytes());
    }

    #[test]
    fn stored_names_are_stable() {
        let encodings = [
            Encoding::Utf8,
            Encoding::Utf16Le,
            Encoding::Utf16Be,
            Encoding::Windows1252,
            Encoding::Other(GBK),
        ];
        let json = r#"["utf8","utf16_le","utf16_be","windows1252",{"other":"GBK"}]"#;

        assert_eq!(serde_json::to_string(&encodings).unwrap(), json);
        assert_eq!(
            serde_json::from_str::<Vec<Encoding>>(json).unwrap(),
            encodings
        );
    }

    #[test]
    fn errors_give_the_cause_and_the_line() {
        for (bytes, line, cause) in [
            (b"\xFF\xFE\0\0a\0\0\0".as_slice(), 1, "UTF-32"),
            (b"a\0b\0", 1, "no byte-order mark"),
            (b"one\ntwo\0", 2, "binary"),
            (b"# A\r# B\r", 1, "carriage return"),
            (b"\x89PNG\x01\x02", 1, "binary"),
            (b"caf\xC3\xA9\n\nna\xEFve\n", 3, "stray byte 0xEF"),
            (b"\xEF\xBB\xBFna\xEFve\n", 1, "stray byte"),
            // The detector takes this for Cyrillic.
            (b"# m\xC2\xB2\n# \xBC \xD7 \xBE\n", 2, "stray byte 0xBC"),
            (b"one\ncaf\xC3", 2, "middle of a UTF-8"),
            (b"\xFF\xFEa\0\n\0b", 2, "middle of a UTF-16"),
            (b"\xFF\xFE\x3D\xD8a\0", 1, "not valid UTF-16"),
        ] {
            let error = decode(bytes).unwrap_err().into_diagnostic("file");
            assert_eq!(error.line, line, "{bytes:?}");
            assert!(error.message.contains(cause), "{bytes:?}: {error}");
        }

        let error = Encoding::Windows1252
            .encode("é\n→")
            .unwrap_err()
            .into_diagnostic("file");
        assert_eq!(error.line, 2);
        assert!(error.message.contains('→'), "{error}");
    }

    #[test]
    fn a_file_that_would_not_be_written_back_unchanged_is_not_read() {
        let (bytes, ..) = SHIFT_JIS.encode("これは日本語の文章です。\n");
        // Shift_JIS has two codes for `≒`, and this is not the one that encoders choose.
        let bytes = [&bytes[..], b"\x87\x90\n"].concat();

        let error = decode(&bytes).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Lossy(Encoding::Other(SHIFT_JIS)));
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn what_decodes_encodes_to_the_same_bytes(
            bom in prop::sample::select(vec![b"".as_slice(), b"\xFF\xFE", b"\xFE\xFF"]),
            rest in prop::collection::vec(any::<u8>(), 0..12),
        ) {
            let bytes = [bom, &rest].concat();
            if let Ok(decoded) = decode(&bytes) {
                prop_assert_eq!(decoded.encoding.encode(&decoded.text).unwrap(), bytes);
            }
        }

        #[test]
        fn a_truncated_file_is_rejected_or_read_as_its_start(
            text in "[a-z\né日😀]{1,12}",
            encoding in prop::sample::select(vec![Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be]),
        ) {
            let text = if encoding == Encoding::Utf8 { text } else { format!("{BOM}{text}") };
            let bytes = encoding.encode(&text).unwrap();
            for end in 0..=bytes.len() {
                if let Ok(decoded) = decode(&bytes[..end]) {
                    prop_assert!(text.starts_with(&decoded.text));
                }
            }
        }
    }
}
