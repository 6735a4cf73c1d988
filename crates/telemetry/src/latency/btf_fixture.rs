//! Builds small BTF files for tests.

use super::btf::{MAGIC, TypeId, kind};

#[derive(Default)]
pub struct Builder {
    words: Vec<u32>,
    /// The string section, without the empty string that starts it.
    strings: Vec<u8>,
    last_id: TypeId,
}

impl Builder {
    pub fn integer(&mut self, bytes: u32) -> TypeId {
        self.add("int", kind::INT, 0, bytes, &[bytes * 8])
    }

    /// A pointer, typedef or qualifier.
    pub fn refer(&mut self, kind: u32, name: &str, target: TypeId) -> TypeId {
        self.add(name, kind, 0, target, &[])
    }

    /// Members are a name, a type and a byte offset.
    pub fn composite(&mut self, kind: u32, name: &str, members: &[(&str, TypeId, u32)]) -> TypeId {
        let items: Vec<u32> =
            members.iter().flat_map(|&(name, id, offset)| [self.string(name), id, offset * 8]).collect();
        self.add(name, kind, members.len(), 0, &items)
    }

    pub fn struct_pointer(&mut self, name: &str, members: &[(&str, TypeId, u32)]) -> TypeId {
        let target = self.composite(kind::STRUCT, name, members);
        self.refer(kind::POINTER, "", target)
    }

    /// Adds a tracepoint as the kernel declares one, with a `void *` before its own arguments.
    pub fn tracepoint(&mut self, name: &str, arguments: &[TypeId]) -> TypeId {
        let context = self.refer(kind::POINTER, "", 0);
        let items: Vec<u32> = [context].iter().chain(arguments).flat_map(|&id| [0, id]).collect();
        let prototype = self.add("", kind::PROTOTYPE, arguments.len() + 1, 0, &items);
        let pointer = self.refer(kind::POINTER, "", prototype);
        self.refer(kind::TYPEDEF, &format!("btf_trace_{name}"), pointer)
    }

    pub fn finish(self) -> Vec<u8> {
        let type_bytes = self.words.len() as u32 * 4;
        let header = [24, 0, type_bytes, type_bytes, self.strings.len() as u32 + 1];
        let mut bytes = [MAGIC.to_ne_bytes(), [1, 0]].concat();
        bytes.extend(header.iter().chain(&self.words).flat_map(|word| word.to_ne_bytes()));
        bytes.push(0);
        bytes.extend(self.strings);
        bytes
    }

    fn add(&mut self, name: &str, kind: u32, count: usize, size_or_type: u32, items: &[u32]) -> TypeId {
        let name = self.string(name);
        self.words.extend([name, kind << 24 | count as u32, size_or_type]);
        self.words.extend(items);
        self.last_id += 1;
        self.last_id
    }

    fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let offset = self.strings.len() as u32 + 1;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }
}
