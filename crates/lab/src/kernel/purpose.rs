//! What a kernel is wanted for, which decides its flavour and its modules.

pub struct Purpose {
    /// How Debian's and Ubuntu's releases end.
    pub flavours: [&'static str; 2],
    pub needed_modules: &'static [&'static str],
    /// These modules are taken if the kernel has them.
    pub wanted_modules: &'static [&'static str],
    /// The cache's directory for the kernel fetched for want of any other, and for each series asked for by name.
    pub fetched_dir: &'static str,
}

pub const LAB: Purpose = Purpose {
    flavours: ["-cloud-amd64", "-generic"],
    needed_modules: &["virtio_pci", "virtio_blk", "virtio_console", "btrfs"],
    wanted_modules: &["bfq"],
    fetched_dir: "kernels",
};

/// The stick boots real machines, and a cloud kernel has no USB.
#[rustfmt::skip]
pub const STICK: Purpose = Purpose {
    flavours: ["-amd64", "-generic"],
    needed_modules: &["xhci_pci", "usb_storage", "sd_mod", "vfat", "nls_cp437", "nvme", "ahci", "btrfs"],
    wanted_modules: &[
        "ehci_pci", "ohci_pci", "uhci_hcd", "uas", "usbhid", "hid_generic",
        "vmd", "ata_piix", "mpt3sas", "megaraid_sas", "smartpqi", "sdhci_pci", "sdhci_acpi", "mmc_block",
        "virtio_pci", "virtio_blk", "virtio_scsi",
        "ext4", "xfs", "nls_ascii", "nls_utf8", "nls_iso8859_1",
        // Without this driver some CPUs stay at their lowest speed.
        "acpi_cpufreq",
    ],
    fetched_dir: "stick-kernels",
};
