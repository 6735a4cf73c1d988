//! What `model` prints. Its text can be given back to `-r`.

use isobench_document::Unit;
use isobench_model::dist::Direction;
use isobench_model::iocost::IocostParams;
use isobench_model::units::Bytes;
use isobench_model::volume::Volume;
use serde::Serialize;

use crate::text::{Page, put};

const SIZES_KIB: [u64; 8] = [4, 8, 16, 32, 64, 128, 256, 1024];
/// A smaller share than this is rounding.
const NOTICEABLE: f64 = 0.005;
const CAVEAT: &str = "These lines promise no isolation. They come from the caps alone, which reads and writes are taken to share, \
                      and nothing was measured. Bursts, a lower cap of the instance, and a provider that counts a large IO as \
                      several are not in them. `isobench verify` tests them.";
const ADVICE: &str = "The losses are against the volume's own caps, and include a margin. By themselves, the lines charge an IO for \
                      its count and for its size, so they lose most where both caps meet. `isobench protect` avoids that when it is \
                      given these same flags and a --background unit. To use the lines instead, save this text in a file, and give \
                      that to `isobench -r FILE apply`.";

#[derive(Serialize)]
pub struct VolumeModel {
    #[serde(flatten)]
    params: IocostParams,
    /// The figures for reads.
    sizes: Vec<AtSize>,
    write_sizes: Vec<AtSize>,
    caveat: &'static str,
    /// A warning that the lines allow more than the volume does.
    pub warning: Option<String>,
}

#[derive(PartialEq, Serialize)]
struct AtSize {
    io_size: Bytes,
    volume_iops: f64,
    allowed_iops: f64,
    /// The share lost is negative where the model allows more than the volume does.
    lost: f64,
    lost_with_protect: f64,
}

impl VolumeModel {
    pub fn new(volume: Volume, usual_size: Option<Bytes>) -> Self {
        let (params, (protecting, recipe)) = (volume.lines(usual_size), volume.set_up(true));
        let mut sizes: Vec<Bytes> = SIZES_KIB.map(Bytes::kib).into_iter().chain(usual_size).collect();
        sizes.sort();
        sizes.dedup();
        let [sizes, write_sizes] = [Direction::Read, Direction::Write].map(|direction| {
            let at = |io_size: &Bytes| {
                let share = |model, largest| volume.share_allowed(model, largest, direction, *io_size);
                let (volume_iops, allowed_share) =
                    (volume.caps(direction).rate(*io_size), share(params.model, None));
                AtSize {
                    io_size: *io_size,
                    volume_iops,
                    allowed_iops: allowed_share * volume_iops,
                    lost: 1.0 - allowed_share,
                    lost_with_protect: (1.0 - share(protecting.model, recipe.largest_io)).max(0.0),
                }
            };
            sizes.iter().map(at).collect::<Vec<_>>()
        });
        let most_over = sizes.iter().chain(&write_sizes).map(|at| -at.lost).fold(0.0, f64::max);
        let warning = (most_over > NOTICEABLE).then(|| {
            format!(
                "with --io-size, these lines allow up to {:.0}% more than the volume does at other sizes, so they do not protect \
                 against a neighbour such as a backup; `isobench protect --iops N --bps SIZE` keeps both the throughput and the protection",
                100.0 * most_over
            )
        });
        Self { params, sizes, write_sizes, caveat: CAVEAT, warning }
    }

    pub fn text(&self) -> String {
        let mut page = Page::default();
        put!(page, "io.cost.model: {}", self.params.model);
        put!(page, "io.cost.qos:   {}", self.params.qos);
        match self.sizes == self.write_sizes {
            true => write_table(&mut page, "IO size", &self.sizes),
            false => {
                write_table(&mut page, "Reads of", &self.sizes);
                write_table(&mut page, "Writes of", &self.write_sizes);
            }
        }
        let warning = self.warning.as_ref().map(|text| format!("Warning: {text}."));
        for paragraph in warning.as_deref().into_iter().chain([ADVICE, CAVEAT]) {
            page.gap();
            page.prose(paragraph);
        }
        page.finish()
    }
}

fn write_table(page: &mut Page, heading: &str, sizes: &[AtSize]) {
    let outcome = |lost: f64| match lost {
        _ if lost > NOTICEABLE => format!("{:.0}% lost", 100.0 * lost),
        _ if lost < -NOTICEABLE => format!("{:.0}% over the cap", -100.0 * lost),
        _ => "none lost".to_owned(),
    };
    page.gap();
    put!(
        page,
        "{heading:>9} {:>15} {:>15}  {:<19} With protect",
        "Volume's IOPS",
        "Allowed IOPS",
        "With these lines"
    );
    for AtSize { io_size, volume_iops, allowed_iops, lost, lost_with_protect } in sizes {
        put!(
            page,
            "{:>9} {volume_iops:>15.0} {allowed_iops:>15.0}  {:<19} {}",
            Unit::Bytes.show_round(io_size.as_f64()),
            outcome(*lost),
            outcome(*lost_with_protect)
        );
    }
}
