//! The check that a message encodes back to its bytes.

use std::sync::LazyLock;

use rowcast_table::Types;

use super::Target;

static TYPES: LazyLock<Types> = LazyLock::new(|| {
    let proto = "syntax = 'proto3';
        import 'google/protobuf/any.proto'; import 'google/protobuf/timestamp.proto';
        enum E { A = 0; B = 1; }
        message M {
          uint64 n = 1; string s = 2; M m = 3; repeated sint32 list = 4; E e = 5; google.protobuf.Any any = 6;
          map<string, M> map = 7; oneof o { bool x = 8; double y = 9; } google.protobuf.Timestamp at = 10;
        }";
    Types::parse(proto).unwrap()
});

pub(super) const ROUND_TRIP: Target = Target {
    name: "round-trip",
    run: |bytes| {
        let id = TYPES.find("M").unwrap();
        if TYPES.check_round_trip(id, bytes).is_err() {
            return false;
        }
        // What passes must decode, and must not pass with one more field.
        TYPES.message_to_json("M", bytes).unwrap();
        assert!(TYPES.check_round_trip(id, &[bytes, b"\x78\x01"].concat()).is_err());
        true
    },
    seeds: || {
        let seeds: [&[u8]; 3] = [
            b"\x08\x80\x01\x12\x01a\x1a\x02\x28\x01\x22\x02\x00\x07",
            b"\x32\x08\x0a\x02/M\x12\x02\x08\x01\x40\x00",
            b"\x3a\x05\x0a\x01b\x12\x00\x52\x04\x08\x09\x10\x01",
        ];
        seeds.map(<[u8]>::to_vec).into()
    },
};
