//! Other modules under the names of standard stores.

use rowcast_testkit::proto::Message;

use crate::made::{A, Made};

const DEC: &str = "80000000000000000";

pub(crate) fn all() -> Vec<Made> {
    let (new, time) = (Message::new, || Message::new().number(1, 1_700_000_000));
    let [mut osmosis, mut stargaze, mut celestia, mut evmos, mut iris] =
        [(); 5].map(|()| Made::new(&[]));

    osmosis.store("mint").raw(&[&[0]], new().bytes(1, DEC)).raw(&[&[3]], [0; 8]);

    let params = new().bytes(1, "ustars").bytes(2, time()).bytes(3, DEC).bytes(4, DEC).number(5, 9);
    stargaze.store("mint").raw(&[&[0]], new().bytes(1, DEC)).raw(&[&[1]], params);

    let minter = new().bytes(1, DEC).bytes(2, DEC).bytes(4, time()).bytes(5, "utia");
    celestia.store("mint").raw(&[&[0]], &minter).raw(&[b"Minter"], minter);

    let epoch = new().bytes(1, "day").bytes(2, time()).bytes(3, new().number(1, 86_400));
    evmos.store("epochs").raw(&[b"\x01day"], epoch.number(4, 2).number(6, 1).number(7, 9));

    iris.store("mint").raw(&[&[0]], new().bytes(1, time()).bytes(2, "2000"));
    iris.store("nft").raw(&[b"\x01/kittens8/cat"], new().bytes(1, "cat").bytes(2, "Cat"));
    iris.raw(&[b"\x02/", hex::encode(A).as_bytes(), b"/kittens8/cat"], new().bytes(1, "cat"));
    iris.raw(&[b"\x03/kittens8"], new().number(1, 1));
    iris.raw(&[b"\x04/kittens8"], new().bytes(1, "kittens8").bytes(2, "Kittens"));
    iris.raw(&[b"\x05/Kittens"], "kittens8");

    vec![osmosis, stargaze, celestia, evmos, iris]
}

#[test]
fn a_forks_own_module_gives_raw_entries_and_no_rows() {
    for made in all() {
        made.check();
    }
}
