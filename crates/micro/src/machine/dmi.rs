//! The memory's theoretical bandwidth, from the firmware's SMBIOS table.

use std::{fs, iter};

use isobench_model::units::Bytes;

/// Only root may read the table.
const TABLE: &str = "/sys/firmware/dmi/tables/DMI";
const HEADER_LENGTH: usize = 4;
const MEMORY_DEVICE: u8 = 17;
// Offsets within a memory device.
const DATA_WIDTH: usize = 0x0a;
const SIZE: usize = 0x0c;
const RATED_SPEED: usize = 0x15;
const CONFIGURED_SPEED: usize = 0x20;

/// The peak in bytes a second. The table does not say which modules share a channel, so this is an upper bound.
pub fn memory_peak() -> Option<Bytes> {
    peak_of(&fs::read(TABLE).ok()?)
}

fn peak_of(table: &[u8]) -> Option<Bytes> {
    let modules =
        structures(table).filter(|fields| fields[0] == MEMORY_DEVICE && word(fields, SIZE) != Some(0));
    let peak = modules.map(bytes_per_second).sum::<Option<u64>>()?;
    (peak > 0).then_some(Bytes(peak))
}

/// Each structure's fixed fields. Its strings follow them, up to two zero bytes.
fn structures(mut table: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let length = Some(usize::from(*table.get(1)?)).filter(|length| *length >= HEADER_LENGTH)?;
        let (fields, rest) = table.split_at_checked(length)?;
        table = &rest[rest.windows(2).position(|pair| pair == [0, 0])? + 2..];
        Some(fields)
    })
}

fn word(fields: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*fields.get(offset..)?.first_chunk()?))
}

fn bytes_per_second(module: &[u8]) -> Option<u64> {
    let known = |offset| word(module, offset).filter(|value| ![0, u16::MAX].contains(value));
    let megatransfers = known(CONFIGURED_SPEED).or(known(RATED_SPEED))?;
    // Some firmware counts ECC bits in the data width: 72 or 80 stands for 64.
    let data_bits = 1u64 << known(DATA_WIDTH)?.ilog2();
    Some(u64::from(megatransfers) * 1_000_000 * data_bits / 8)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn module(size: u16, width: u16, rated: u16, configured: u16) -> Vec<u8> {
        let mut fields = [0; 0x28];
        (fields[0], fields[1]) = (MEMORY_DEVICE, 0x28);
        for (offset, value) in
            [(SIZE, size), (DATA_WIDTH, width), (RATED_SPEED, rated), (CONFIGURED_SPEED, configured)]
        {
            fields[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
        }
        [&fields[..], b"DIMM_A1\0CPU1\0\0"].concat()
    }

    #[test]
    fn ecc_bits_and_empty_slots_carry_no_data() {
        let pair = [module(8192, 72, 2133, 1866), module(0, u16::MAX, 0, 0)].concat();
        let table = [&[0, 4, 0, 0, 0, 0], &pair.repeat(8)[..]].concat();
        assert_eq!(peak_of(&table), Some(Bytes(119_424_000_000)));
        assert_eq!(peak_of(&module(8192, 64, 3200, 0)), Some(Bytes(25_600_000_000)));
    }

    #[test]
    fn one_unknown_speed_leaves_the_peak_unknown() {
        assert_eq!(peak_of(&[module(8192, 64, 3200, 3200), module(8192, 64, 0, 0)].concat()), None);
        assert_eq!(peak_of(&[]), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn damage_after_a_module_never_lowers_its_peak(damage: Vec<u8>, cut in 0..54usize) {
            let whole = module(8192, 64, 3200, 3200);
            let peak = peak_of(&[&whole, &whole[..cut], &damage[..]].concat());
            prop_assert!(peak.is_none_or(|peak| peak >= Bytes(25_600_000_000)));
        }
    }
}
