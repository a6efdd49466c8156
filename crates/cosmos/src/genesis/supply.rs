//! Sums each denom's balances. That they add up to the supply is the one check that an export allows.

use std::collections::BTreeMap;

use bigdecimal::num_bigint::BigUint;
use rowcast_table::DecodeError;

/// The most denoms of a file without a supply.
const MAX_SUMMED: usize = 500_000;
/// The most denoms that are compared with a supply.
const MAX_COMPARED: usize = 100_000;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Balances,
    Supply,
}

/// Most amounts take no allocation.
#[derive(Default)]
struct Sum {
    small: u128,
    large: BigUint,
}

impl Sum {
    fn add(&mut self, digits: &[u8]) {
        let amount = str::from_utf8(digits).ok().and_then(|text| text.parse().ok());
        match amount.and_then(|amount| self.small.checked_add(amount)) {
            Some(sum) => self.small = sum,
            None => self.large += BigUint::parse_bytes(digits, 10).unwrap_or_default(),
        }
    }

    fn total(&self) -> BigUint {
        &self.large + self.small
    }
}

/// By denom, the sum on each [`Side`].
#[derive(Default)]
pub(super) struct Totals(BTreeMap<String, [Sum; 2]>);

impl Totals {
    /// Adds an amount. If the file `has_supply`, the denoms beyond the limit are passed over.
    pub(super) fn add(
        &mut self,
        side: Side,
        denom: &str,
        digits: &[u8],
        has_supply: bool,
    ) -> Result<(), DecodeError> {
        if let Some(sums) = self.0.get_mut(denom) {
            sums[side as usize].add(digits);
        } else if self.0.len() < if has_supply { MAX_COMPARED } else { MAX_SUMMED } {
            self.0.entry(denom.to_owned()).or_default()[side as usize].add(digits);
        } else if !has_supply {
            let problem = format!("without a supply, there may be at most {MAX_SUMMED} denoms");
            return Err(DecodeError::new(problem));
        }
        Ok(())
    }

    pub(super) fn balances(self) -> impl Iterator<Item = (String, BigUint)> {
        self.0.into_iter().map(|(denom, [balances, _])| (denom, balances.total()))
    }

    /// Says how the balances differ from the supply, if they do.
    pub(super) fn difference(&self) -> Option<String> {
        let totals = self.0.iter().map(|(denom, sums)| (denom, sums.each_ref().map(Sum::total)));
        let mut different = totals.filter(|(_, [balances, supply])| balances != supply);
        let (denom, [balances, supply]) = different.next()?;
        let others = match different.count() {
            0 => String::new(),
            count => format!(", the first of {} denoms that differ", count + 1),
        };
        Some(format!(
            "the balances add up to {balances} and the supply is {supply} for {denom:?}{others}"
        ))
    }
}
