//! Whether this machine is virtual, and what runs it.

pub const QEMU_EMULATION: &str = "QEMU TCG";

#[cfg(target_arch = "x86_64")]
#[allow(unused_unsafe, reason = "newer compilers hold CPUID to be safe")]
pub fn name() -> Option<String> {
    // SAFETY: every x86-64 has CPUID, and it answers an unknown leaf with a known one's values.
    let [features, vendor] = [1, 0x4000_0000].map(|leaf| unsafe { std::arch::x86_64::__cpuid(leaf) });
    let signature = [vendor.ebx, vendor.ecx, vendor.edx].map(u32::to_le_bytes).concat();
    (features.ecx >> 31 == 1).then(|| match String::from_utf8_lossy(&signature).trim_matches('\0') {
        "KVMKVMKVM" => "KVM".to_owned(),
        "TCGTCGTCGTCG" => QEMU_EMULATION.to_owned(),
        other => other.to_owned(),
    })
}

#[cfg(not(target_arch = "x86_64"))]
pub fn name() -> Option<String> {
    named_by_firmware(|path| super::read(path))
}

/// Without CPUID, only the firmware's strings give a hypervisor away. A guest booted without UEFI has no DMI,
/// only a device tree.
#[cfg(any(test, not(target_arch = "x86_64")))]
fn named_by_firmware(read: impl Fn(&str) -> Option<String>) -> Option<String> {
    let product = read("/sys/class/dmi/id/product_name").unwrap_or_default();
    let is_virtual = |vendor: &String| match vendor.as_str() {
        "QEMU" | "Google" => true,
        "Amazon EC2" => !product.contains("metal"),
        _ => product.contains("Virtual"),
    };
    let boards = read("/sys/firmware/devicetree/base/compatible").unwrap_or_default();
    let is_virtual_board = boards.split('\0').any(|board| board == "linux,dummy-virt");
    read("/sys/hypervisor/type")
        .or_else(|| read("/sys/class/dmi/id/sys_vendor").filter(is_virtual))
        .or_else(|| is_virtual_board.then(|| "unnamed".to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_firmware_tells_a_guest_from_bare_metal() {
        let cases: [(&[(&str, &str)], _); 7] = [
            (&[("compatible", "linux,dummy-virt\0")], Some("unnamed")),
            (&[("compatible", "raspberrypi,4-model-b\0brcm,bcm2711\0")], None),
            (&[("sys_vendor", "QEMU"), ("compatible", "linux,dummy-virt\0")], Some("QEMU")),
            (&[("sys_vendor", "Amazon EC2"), ("product_name", "c7g.large")], Some("Amazon EC2")),
            (&[("sys_vendor", "Amazon EC2"), ("product_name", "c7g.metal")], None),
            (&[("type", "xen")], Some("xen")),
            (&[], None),
        ];
        for (files, expected) in cases {
            let read = |path: &str| Some(files.iter().find(|(name, _)| path.ends_with(name))?.1.to_owned());
            assert_eq!(named_by_firmware(read).as_deref(), expected, "{files:?}");
        }
    }
}
