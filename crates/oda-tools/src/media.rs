//! Judging bytes from a user or a tool: text, an image that every provider takes, or neither.

use std::io::{self, Cursor};

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{
    DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits, Rgb, RgbImage,
};
use oda_core::Image;

use crate::content::Text;
use crate::workspace::Workspace;

const MAX_SIDE: u32 = 2000;
const MAX_BYTES: usize = 3_500_000;

pub const MAX_IMAGE_FILE_BYTES: u64 = 64 << 20;
const MAX_DECODED_BYTES: u64 = 400 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Media {
    Text(String),
    Image { bytes: Vec<u8>, media_type: String },
    Other,
}

/// Judges by the bytes alone. A large image can take a second, so call it off the runtime.
pub fn classify_media(bytes: &[u8]) -> Media {
    if looks_like_image(bytes)
        && bytes.len() as u64 <= MAX_IMAGE_FILE_BYTES
        && let Ok(Ok((bytes, format))) = std::panic::catch_unwind(|| fit(bytes))
    {
        return Media::Image {
            bytes,
            media_type: format.to_mime_type().to_owned(),
        };
    }
    if bytes.starts_with(b"%PDF-") || bytes.starts_with(b"\x89PNG") {
        return Media::Other;
    }
    match Text::decode(bytes) {
        Some(text) => Media::Text(String::from_utf8_lossy(&text.body).into_owned()),
        None => Media::Other,
    }
}

pub fn looks_like_image(start: &[u8]) -> bool {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    matches!(image::guess_format(start), Ok(Png | Jpeg | Gif | WebP))
}

/// Stores `bytes` for the model to see, if they are a sound image. Blocks.
pub fn store_image(bytes: &[u8], workspace: &Workspace) -> io::Result<Option<Image>> {
    let Media::Image { bytes, media_type } = classify_media(bytes) else {
        return Ok(None);
    };
    Ok(Some(Image {
        hash: (workspace.options.store)(&mut bytes.as_slice())?,
        media_type,
    }))
}

/// Decodes the whole image, so that a damaged one is found here and not by a provider. Gives a PNG or a JPEG.
fn fit(bytes: &[u8]) -> ImageResult<(Vec<u8>, ImageFormat)> {
    let format = image::guess_format(bytes)?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;

    let fits = image.width().max(image.height()) <= MAX_SIDE;
    // The decoders forgive a missing end, and a provider may not.
    let is_whole = match format {
        ImageFormat::Png => bytes.ends_with(b"IEND\xae\x42\x60\x82"),
        ImageFormat::Jpeg => bytes.ends_with(b"\xff\xd9"),
        _ => false,
    };
    if fits && is_whole && bytes.len() <= MAX_BYTES && orientation == Orientation::NoTransforms {
        return Ok((bytes.to_vec(), format));
    }
    if !fits {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    image.apply_orientation(orientation);
    let mut encoded = Vec::new();
    if format != ImageFormat::Jpeg {
        image.write_to(Cursor::new(&mut encoded), ImageFormat::Png)?;
        if encoded.len() <= MAX_BYTES {
            return Ok((encoded, ImageFormat::Png));
        }
    }
    let opaque = on_white(image);
    for quality in [85, 60, 30, 10] {
        encoded.clear();
        JpegEncoder::new_with_quality(&mut encoded, quality).encode_image(&opaque)?;
        if encoded.len() <= MAX_BYTES {
            break;
        }
    }
    Ok((encoded, ImageFormat::Jpeg))
}

fn on_white(image: DynamicImage) -> RgbImage {
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|value| (255 - (255 - value) * alpha / 255) as u8))
    })
}
