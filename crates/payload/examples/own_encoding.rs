//! An encoding of one's own for one type, beside the standard ones for all others.

use std::net::Ipv4Addr;

use rowcast_payload::{
    Converter, DataConverter, Error, ErrorKind, Payload, Renderer, Target, Value,
};

const ENCODING: &str = "binary/ipv4";

/// Four bytes, where JSON would take up to 17.
struct PackedAddress;

impl Converter for PackedAddress {
    fn encode(&self, value: &Value<'_>) -> Result<Option<Payload>, Error> {
        Ok(value.downcast::<Ipv4Addr>().map(|address| Payload::new(ENCODING, address.octets())))
    }

    fn decode(&self, payload: &Payload, target: &mut Target<'_>) -> Result<(), Error> {
        if let (Some(ENCODING), Some(place)) = (payload.encoding(), target.downcast::<Ipv4Addr>()) {
            let octets = <[u8; 4]>::try_from(&payload.data[..]);
            *place = Some(octets.map_err(|error| Error::new(ErrorKind::Conversion, error))?.into());
        }
        Ok(())
    }
}

fn main() -> Result<(), Error> {
    let converter = DataConverter::new().with(PackedAddress);
    let arguments = (Ipv4Addr::LOCALHOST, "home".to_owned());
    let payloads = converter.encode_arguments(&arguments)?;
    for rendering in Renderer::default().render_all(&payloads.payloads) {
        println!("{rendering}");
    }
    assert_eq!(payloads.payloads[0].data, [127, 0, 0, 1]);
    assert_eq!(converter.decode_arguments::<(Ipv4Addr, String)>(&payloads)?, arguments);

    // What was written as JSON before the change still reads.
    let earlier = DataConverter::new().encode(&Ipv4Addr::LOCALHOST)?;
    assert_eq!(converter.decode::<Ipv4Addr>(&earlier)?, Ipv4Addr::LOCALHOST);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
