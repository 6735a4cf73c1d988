//! Reads struct members and function arguments from BTF, the kernel's description of its own types.
//!
//! The kernel has over 100,000 types and the probe wants a dozen, so only an index is built and
//! types are decoded on demand.

use super::LatencyError;

pub type TypeId = u32;

pub const MAGIC: u16 = 0xeb9f;

pub mod kind {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FORWARD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const PROTOTYPE: u32 = 13;
    pub const VARIABLE: u32 = 14;
    pub const SECTION: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECLARATION_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// Bounds on chains of aliases and on nested unnamed members, which a bad file could make circular.
const MAX_ALIASES: usize = 32;
const MAX_NESTED: usize = 256;

pub struct Btf<'a> {
    types: &'a [u8],
    strings: &'a [u8],
    /// Where each type starts. Ids count from 1, since 0 is `void`.
    starts: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub byte_offset: u32,
    pub type_id: TypeId,
}

struct Type<'a> {
    name: u32,
    kind: u32,
    has_bitfields: bool,
    /// A size or another type's id, depending on the kind.
    size_or_type: u32,
    /// The members, arguments or the like that follow.
    items: &'a [u8],
}

const TYPE_HEADER_BYTES: usize = 12;

impl<'a> Btf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, LatencyError> {
        if !bytes.starts_with(&MAGIC.to_ne_bytes()) {
            return Err(LatencyError::BadBtf("it lacks BTF's magic number"));
        }
        let section = |header_word: usize| {
            let body = bytes.get(word(bytes, 1)? as usize..)?;
            body.get(word(bytes, header_word)? as usize..)?.get(..word(bytes, header_word + 1)? as usize)
        };
        let (types, strings) = section(2).zip(section(4)).ok_or(LatencyError::BadBtf("it is cut short"))?;

        let mut starts = Vec::new();
        let mut start = 0;
        while start < types.len() {
            let decoded =
                decode(&types[start..]).ok_or(LatencyError::BadBtf("a type is unknown or cut short"))?;
            starts.push(start as u32);
            start += TYPE_HEADER_BYTES + decoded.items.len();
        }
        Ok(Self { types, strings, starts })
    }

    pub fn find_typedef(&self, name: &str) -> Option<TypeId> {
        (1..=self.starts.len() as TypeId)
            .find(|&id| self.get(id).is_some_and(|t| t.kind == kind::TYPEDEF && self.is_named(t.name, name)))
    }

    /// What a pointer points to. Here and below, typedefs and qualifiers are seen through.
    pub fn pointee(&self, id: TypeId) -> Option<TypeId> {
        self.resolve(id).filter(|t| t.kind == kind::POINTER).map(|t| t.size_or_type)
    }

    pub fn is_struct(&self, id: TypeId, name: &str) -> bool {
        self.resolve(id).is_some_and(|t| t.kind == kind::STRUCT && self.is_named(t.name, name))
    }

    pub fn integer_bytes(&self, id: TypeId) -> Option<u32> {
        self.resolve(id).filter(|t| t.kind == kind::INT).map(|t| t.size_or_type)
    }

    /// The types of a function's arguments.
    pub fn arguments(&self, id: TypeId) -> Option<Vec<TypeId>> {
        let prototype = self.resolve(id).filter(|t| t.kind == kind::PROTOTYPE)?;
        prototype.items.chunks_exact(8).map(|argument| word(argument, 1)).collect()
    }

    /// Finds a member, inside unnamed structs and unions too. A bitfield has no byte offset and is not found.
    pub fn member(&self, id: TypeId, name: &str) -> Option<Member> {
        let mut pending = vec![Member { byte_offset: 0, type_id: id }];
        for _ in 0..MAX_NESTED {
            let outer = pending.pop()?;
            let composite =
                self.resolve(outer.type_id).filter(|t| matches!(t.kind, kind::STRUCT | kind::UNION));
            let Some(composite) = composite else { continue };
            for item in composite.items.chunks_exact(12) {
                let (item_name, type_id, bit_offset) = (word(item, 0)?, word(item, 1)?, word(item, 2)?);
                if bit_offset % 8 != 0 || (composite.has_bitfields && bit_offset >> 24 != 0) {
                    continue;
                }
                let member = Member { byte_offset: outer.byte_offset.checked_add(bit_offset / 8)?, type_id };
                if item_name == 0 {
                    pending.push(member);
                } else if self.is_named(item_name, name) {
                    return Some(member);
                }
            }
        }
        None
    }

    fn get(&self, id: TypeId) -> Option<Type<'a>> {
        let start = *self.starts.get(id.checked_sub(1)? as usize)?;
        decode(&self.types[start as usize..])
    }

    fn resolve(&self, mut id: TypeId) -> Option<Type<'a>> {
        use kind::*;
        for _ in 0..MAX_ALIASES {
            let found = self.get(id)?;
            match found.kind {
                TYPEDEF | VOLATILE | CONST | RESTRICT | TYPE_TAG => id = found.size_or_type,
                _ => return Some(found),
            }
        }
        None
    }

    fn is_named(&self, string: u32, name: &str) -> bool {
        let rest = self.strings.get(string as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }
}

fn decode(bytes: &[u8]) -> Option<Type<'_>> {
    use kind::*;
    let info = word(bytes, 1)?;
    let (kind, count) = ((info >> 24) & 0x7f, (info & 0xff_ffff) as usize);
    let item_bytes = match kind {
        POINTER | FORWARD | TYPEDEF | VOLATILE | CONST | RESTRICT | FUNCTION | FLOAT | TYPE_TAG => 0,
        INT | VARIABLE | DECLARATION_TAG => 4,
        ARRAY => 12,
        ENUM | PROTOTYPE => 8 * count,
        STRUCT | UNION | SECTION | ENUM64 => 12 * count,
        _ => return None,
    };
    Some(Type {
        name: word(bytes, 0)?,
        kind,
        has_bitfields: info >> 31 != 0,
        size_or_type: word(bytes, 2)?,
        items: bytes.get(TYPE_HEADER_BYTES..)?.get(..item_bytes)?,
    })
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.get(index * 4..)?.first_chunk().copied().map(u32::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::btf_fixture::Builder;
    use super::*;

    #[test]
    fn circular_types_end_the_search() {
        let mut builder = Builder::default();
        let alias = builder.refer(kind::TYPEDEF, "itself", 1);
        let nest = builder.composite(kind::STRUCT, "nest", &[("", 2, 0)]);
        let bytes = builder.finish();
        let btf = Btf::parse(&bytes).unwrap();
        assert_eq!(btf.pointee(alias), None);
        assert_eq!(btf.member(nest, "absent"), None);
    }

    #[test]
    fn a_name_must_match_in_full() {
        let mut builder = Builder::default();
        let int = builder.integer(4);
        let id = builder.composite(kind::STRUCT, "request", &[("queuelist", int, 0), ("q", int, 4)]);
        let bytes = builder.finish();
        let btf = Btf::parse(&bytes).unwrap();
        assert_eq!(btf.member(id, "q"), Some(Member { byte_offset: 4, type_id: int }));
        assert!(btf.is_struct(id, "request") && !btf.is_struct(id, "req"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn offsets_add_up_through_unnamed_members(offsets in prop::collection::vec(0u32..4096, 1..8)) {
            let mut builder = Builder::default();
            let int = builder.integer(4);
            let mut outer = builder.composite(kind::STRUCT, "", &[("wanted", int, offsets[0])]);
            for &offset in &offsets[1..] {
                let qualified = builder.refer(kind::CONST, "", outer);
                outer = builder.composite(kind::UNION, "", &[("other", int, 0), ("", qualified, offset)]);
            }
            let bytes = builder.finish();
            let found = Btf::parse(&bytes).unwrap().member(outer, "wanted");
            prop_assert_eq!(found, Some(Member { byte_offset: offsets.iter().sum(), type_id: int }));
        }
    }
}
