//! The order of the bouts. It follows from those that have run, so a contest resumes from its file alone.

use isobench_model::contest::{Contest, Entrant, Order, Stage};
use isobench_model::control::IoControl;

use super::ladder::{Scouted, Tuning};

const SCOUTS: [Entrant; 3] = [Entrant::Alone, Entrant::NeighbourAlone, Entrant::None];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Bout(Order),
    /// It comes after the scouting, so that a command that is at fault is found soon.
    Model,
    End,
}

fn scouting() -> impl Iterator<Item = Order> {
    SCOUTS.into_iter().map(|entrant| Order { stage: Stage::Scouting, entrant, control: IoControl::None })
}

/// All that follows the tuning.
fn finals(contest: &Contest, chosen: &[(Entrant, IoControl)]) -> Vec<Order> {
    let bare = |entrant| (entrant, IoControl::None);
    let together: Vec<_> = [bare(Entrant::None)].into_iter().chain(chosen.iter().copied()).collect();
    let mut turns = [&[bare(Entrant::Alone)][..], &together, &[bare(Entrant::NeighbourAlone)]].concat();
    let order = |stage| move |(entrant, control): (Entrant, IoControl)| Order { stage, entrant, control };
    let mut orders = Vec::new();
    for round in 0..contest.method.rounds {
        orders.extend(turns.iter().copied().map(order(Stage::Round(round))));
        // So that a drift favours nobody.
        turns.reverse();
    }
    orders.extend(together.into_iter().map(order(Stage::Burst)));
    // Last, since without its protection the service may lose memory that it is slow to get back.
    orders.extend((0..contest.method.rounds).map(|round| order(Stage::Round(round))(bare(Entrant::AsIs))));
    orders
}

fn is_due(contest: &Contest) -> impl Fn(&Order) -> bool {
    |order| contest.bout(order.stage, order.entrant).is_none()
}

pub fn next(contest: &Contest) -> Next {
    let scout = scouting().find(is_due(contest));
    let (None, Some(scouted)) = (scout, Scouted::of(contest)) else {
        return scout.map_or(Next::End, Next::Bout);
    };
    if contest.needs_model() {
        return Next::Model;
    }
    let mut chosen = Vec::new();
    for entrant in contest.controls() {
        match scouted.tune(entrant) {
            Tuning::Try(rung, control) => {
                return Next::Bout(Order { stage: Stage::Tuning(rung), entrant, control });
            }
            Tuning::Chosen(control) => chosen.push((entrant, control)),
        }
    }
    finals(contest, &chosen).into_iter().find(is_due(contest)).map_or(Next::End, Next::Bout)
}

/// For an estimate of the time. The rungs and the settings in these are guesses.
pub fn orders_left(contest: &Contest) -> Vec<Order> {
    let mut orders: Vec<Order> = scouting().filter(is_due(contest)).collect();
    let scouted = Scouted::of(contest).filter(|_| !contest.needs_model());
    for entrant in contest.controls() {
        let is_tuning = |order: &Order| order.entrant == entrant && matches!(order.stage, Stage::Tuning(_));
        let tried = contest.bouts.iter().filter(|bout| is_tuning(&bout.order)).count();
        let usual: usize = if entrant == Entrant::Bfq { 2 } else { 5 };
        let left = match scouted.as_ref().map(|scouted| scouted.tune(entrant)) {
            Some(Tuning::Chosen(_)) => 0,
            _ => usual.saturating_sub(tried).max(1),
        };
        orders.extend((0..left).map(|rung| Order {
            stage: Stage::Tuning(rung),
            entrant,
            control: IoControl::None,
        }));
    }
    let any: Vec<_> = contest.controls().map(|entrant| (entrant, IoControl::None)).collect();
    orders.extend(finals(contest, &any).into_iter().filter(is_due(contest)));
    orders
}
