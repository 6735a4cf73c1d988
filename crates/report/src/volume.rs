//! What `model` prints. Its text can be given back to `-r`.

use isobench_document::Unit;
use isobench_model::iocost::{IocostParams, Qos};
use isobench_model::units::Bytes;
use isobench_model::volume::Volume;
use serde::Serialize;

use crate::text::{Page, put, wrap};

const SIZES_KIB: [u64; 7] = [4, 8, 16, 64, 128, 256, 1024];
/// Less than this is rounding.
const NOTICEABLE: f64 = 0.005;
const CAVEAT: &str = "These lines promise no isolation. They come from the two caps alone, which reads and writes are taken to \
                      share, and nothing was measured. Bursts, a lower cap of the instance, and a provider that counts a large IO as \
                      several are not in them. At the caps themselves a neighbour can still fill the volume's queue, so for a \
                      service that waits for each read, ask for a fifth less than was provisioned. `isobench verify` tests them.";

#[derive(Serialize)]
pub struct VolumeModel {
    #[serde(flatten)]
    params: IocostParams,
    sizes: Vec<AtSize>,
    caveat: &'static str,
}

#[derive(Serialize)]
struct AtSize {
    io_size: Bytes,
    volume_iops: f64,
    allowed_iops: f64,
    /// Negative where the model allows more than the volume does.
    lost: f64,
}

impl VolumeModel {
    pub fn new(volume: Volume, usual_size: Option<Bytes>) -> Self {
        let model = volume.model(usual_size);
        let knee = Bytes::kib(volume.knee().0.div_ceil(4096) * 4);
        let mut sizes: Vec<Bytes> =
            SIZES_KIB.map(Bytes::kib).into_iter().chain([knee]).chain(usual_size).collect();
        sizes.sort();
        sizes.dedup();
        let at = |io_size| {
            let (volume_iops, share) = (volume.rate(io_size), volume.share_allowed(model, io_size));
            AtSize { io_size, volume_iops, allowed_iops: share * volume_iops, lost: 1.0 - share }
        };
        Self {
            params: IocostParams { model, qos: Qos::PINNED },
            sizes: sizes.into_iter().map(at).collect(),
            caveat: CAVEAT,
        }
    }

    pub fn text(&self) -> String {
        let mut page = Page::default();
        put!(page, "io.cost.model: {}", self.params.model);
        put!(page, "io.cost.qos:   {}", self.params.qos);
        page.gap();
        put!(page, "{:>9} {:>15} {:>15}  Throughput", "IO size", "Volume's IOPS", "Allowed IOPS");
        for AtSize { io_size, volume_iops, allowed_iops, lost } in &self.sizes {
            let outcome = match *lost {
                lost if lost > NOTICEABLE => format!("{:.0}% lost", 100.0 * lost),
                lost if lost < -NOTICEABLE => format!("{:.0}% over the cap", -100.0 * lost),
                _ => "none lost".to_owned(),
            };
            put!(
                page,
                "{:>9} {volume_iops:>15.0} {allowed_iops:>15.0}  {outcome}",
                Unit::Bytes.show_round(io_size.as_f64())
            );
        }
        let why = match self.sizes.iter().any(|at| at.lost < -NOTICEABLE) {
            true => {
                "Where the lines allow more than the cap, the volume throttles before iocost does, and weights do not hold."
            }
            false => {
                "iocost charges an IO for its count and for its size, so it loses most where both caps meet. --io-size trades that \
                      loss at one size for going over the caps at others."
            }
        };
        for paragraph in
            [why, CAVEAT, "Save this text in a file, and give that to `isobench -r FILE protect` or `apply`."]
        {
            page.gap();
            wrap(paragraph, 80).iter().for_each(|line| page.line(line));
        }
        page.finish()
    }
}
