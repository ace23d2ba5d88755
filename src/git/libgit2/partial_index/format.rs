//! Reads and writes versions 2 and 3 of git's index file as a stream. See `gitformat-index(5)`.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use sha1::{Digest, Sha1};

pub const ID_BYTES: usize = 20;
pub const BUFFER_BYTES: usize = 128 * 1024;

const SIGNATURE: &[u8] = b"DIRC";
const HEADER_BYTES: usize = 12;
const MTIME_OFFSET: usize = 8;
const FLAGS_OFFSET: usize = 60;
const EXTENDED_FLAG: u16 = 0x4000;
const STAGE_MASK: u16 = 0x3000;
const PATH_LENGTH_MASK: u16 = 0x0fff;

#[derive(Clone, Copy)]
pub struct Header {
    pub version: u32,
    pub entries: u32,
}

/// One entry of an index.
pub struct Entry<'a> {
    /// Where it starts in the file.
    pub position: u64,
    /// All of it, as it is stored.
    pub bytes: &'a [u8],
    pub path: &'a [u8],
}

impl Entry<'_> {
    pub fn mtime_seconds(&self) -> u32 {
        read_u32(self.bytes, MTIME_OFFSET).unwrap_or_default()
    }

    pub fn is_conflicted(&self) -> bool {
        read_u16(self.bytes, FLAGS_OFFSET).is_some_and(|flags| flags & STAGE_MASK != 0)
    }
}

/// What follows the entries, such as a cache.
pub struct Extension {
    pub signature: [u8; 4],
    pub data: Vec<u8>,
}

impl Extension {
    /// Whether the entries can be understood without it.
    pub fn is_optional(&self) -> bool {
        self.signature[0].is_ascii_uppercase()
    }
}

/// Reads an index from its start, with only a small part in memory.
pub struct Reader<'a> {
    pub header: Header,
    file: &'a File,
    buffer: Vec<u8>,
    /// How much of `buffer` has been returned.
    consumed: usize,
    /// The position in the file of the next entry.
    position: u64,
    entries_left: u32,
    /// Of all that has been returned and has left `buffer`.
    checksum: Sha1,
}

impl<'a> Reader<'a> {
    pub fn new(mut file: &'a File) -> io::Result<Self> {
        let mut bytes = [0; HEADER_BYTES];
        file.read_exact(&mut bytes)?;
        let (Some(version @ (2 | 3)), Some(entries)) = (read_u32(&bytes, 4), read_u32(&bytes, 8))
        else {
            return Err(ErrorKind::Unsupported.into());
        };
        if !bytes.starts_with(SIGNATURE) {
            return Err(ErrorKind::InvalidData.into());
        }

        Ok(Self {
            header: Header { version, entries },
            file,
            buffer: Vec::new(),
            consumed: 0,
            position: HEADER_BYTES as u64,
            entries_left: entries,
            checksum: Sha1::new_with_prefix(bytes),
        })
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry<'_>>> {
        if self.entries_left == 0 {
            return Ok(None);
        }
        let layout = loop {
            match EntryLayout::of(&self.buffer[self.consumed..]) {
                Some(layout) => break layout,
                None => self.read_more()?,
            }
        };

        let bytes = &self.buffer[self.consumed..][..layout.length];
        let entry = Entry {
            position: self.position,
            bytes,
            path: &bytes[layout.path_start..layout.path_end],
        };
        self.consumed += layout.length;
        self.position += layout.length as u64;
        self.entries_left -= 1;
        Ok(Some(entry))
    }

    fn read_more(&mut self) -> io::Result<()> {
        self.checksum.update(&self.buffer[..self.consumed]);
        self.buffer.drain(..self.consumed);
        self.consumed = 0;
        match (self.file.take(BUFFER_BYTES as u64)).read_to_end(&mut self.buffer)? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// Reads the extensions, and verifies the file's checksum. Call it after the last entry.
    pub fn finish(mut self) -> io::Result<Vec<Extension>> {
        self.checksum.update(&self.buffer[..self.consumed]);
        let length = self.file.metadata()?.len();
        let extension_bytes = length
            .checked_sub(self.position + ID_BYTES as u64)
            .ok_or(ErrorKind::UnexpectedEof)?;
        let mut rest = (&self.buffer[self.consumed..])
            .chain(self.file)
            .take(extension_bytes);

        let mut extensions = Vec::new();
        while rest.limit() > 0 {
            let mut signature = [0; 4];
            let mut size = [0; 4];
            rest.read_exact(&mut signature)?;
            rest.read_exact(&mut size)?;

            let size = u32::from_be_bytes(size);
            if u64::from(size) > rest.limit() {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let mut data = vec![0; size as usize];
            rest.read_exact(&mut data)?;

            self.checksum.update(signature);
            self.checksum.update(size.to_be_bytes());
            self.checksum.update(&data);
            extensions.push(Extension { signature, data });
        }

        let mut stored = [0; ID_BYTES];
        rest.into_inner().read_exact(&mut stored)?;
        // With `index.skipHash`, git writes zeros.
        if stored != [0; ID_BYTES] && stored[..] != self.checksum.finalize()[..] {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok(extensions)
    }
}

/// Offsets from the start of an entry.
struct EntryLayout {
    path_start: usize,
    path_end: usize,
    length: usize,
}

impl EntryLayout {
    /// The layout of the entry that `bytes` start with, or `None` if they hold only part of it.
    fn of(bytes: &[u8]) -> Option<Self> {
        let flags = read_u16(bytes, FLAGS_OFFSET)?;
        let flag_bytes = if flags & EXTENDED_FLAG == 0 { 2 } else { 4 };
        let path_start = FLAGS_OFFSET + flag_bytes;
        let path_length = match flags & PATH_LENGTH_MASK {
            // The length is too great for its field.
            PATH_LENGTH_MASK => bytes
                .get(path_start..)?
                .iter()
                .position(|byte| *byte == 0)?,
            length => length.into(),
        };

        let path_end = path_start + path_length;
        // At least one NUL follows the path.
        let length = (path_end + 1).next_multiple_of(8);
        (length <= bytes.len()).then_some(Self {
            path_start,
            path_end,
            length,
        })
    }
}

fn read_u16(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn read_u32(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Writes a new index file, and ends it with its checksum.
pub struct Writer {
    file: BufWriter<File>,
    checksum: Sha1,
}

impl Writer {
    pub fn create(path: &Path, header: Header) -> io::Result<Self> {
        let mut writer = Self {
            file: BufWriter::new(File::create_new(path)?),
            checksum: Sha1::new(),
        };
        writer.write(SIGNATURE)?;
        writer.write(&header.version.to_be_bytes())?;
        writer.write(&header.entries.to_be_bytes())?;
        Ok(writer)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.file.write_all(bytes)
    }

    /// Writes the next `length` bytes of `source`.
    pub fn copy(&mut self, source: &mut impl BufRead, length: u64) -> io::Result<()> {
        let mut source = source.take(length);
        while source.limit() > 0 {
            let chunk = source.fill_buf()?;
            if chunk.is_empty() {
                return Err(ErrorKind::UnexpectedEof.into());
            }

            self.write(chunk)?;
            let written = chunk.len();
            source.consume(written);
        }
        Ok(())
    }

    pub fn write_extension(&mut self, extension: &Extension) -> io::Result<()> {
        self.write(&extension.signature)?;
        self.write(&(extension.data.len() as u32).to_be_bytes())?;
        self.write(&extension.data)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.write_all(&self.checksum.finalize())?;
        self.file.flush()
    }
}
