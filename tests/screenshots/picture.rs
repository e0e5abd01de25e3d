//! Draws an emulated screen as a window, cell by cell, in one fixed font.

use std::path::Path;

use ab_glyph::{Font as _, FontRef, ScaleFont as _, point};
use vt100::{Color, Screen};

const FONT_SIZE: f32 = 30.0;
const MARGIN: usize = 24;

type Rgb = [u8; 3];

/// What a terminal itself provides.
pub struct Scheme {
    paper: u32,
    ink: u32,
    colours: [u32; 8],
}

pub const DARK: Scheme = Scheme {
    paper: 0x15171e,
    ink: 0xdde1ea,
    colours: [0x15171e, 0xff8585, 0x8fd6a0, 0xecc470, 0x8cb8ff, 0xdba6f5, 0x7fd3dc, 0xdde1ea],
};
pub const LIGHT: Scheme = Scheme {
    paper: 0xfbfaf7,
    ink: 0x22252b,
    colours: [0x22252b, 0xb3202c, 0x1a6b34, 0xe3b52e, 0x1a55c0, 0x8030a8, 0x0b6570, 0xd0d0d0],
};

struct Picture {
    width: usize,
    pixels: Vec<Rgb>,
}

fn rgb(colour: u32) -> Rgb {
    let [_, channels @ ..] = colour.to_be_bytes();
    channels
}

fn mix(under: Rgb, over: Rgb, share: f32) -> Rgb {
    [0, 1, 2].map(|at| {
        (f32::from(under[at]) * (1.0 - share) + f32::from(over[at]) * share).round() as u8
    })
}

impl Picture {
    fn fill(&mut self, (x, y): (usize, usize), (width, height): (usize, usize), colour: Rgb) {
        (y..y + height).for_each(|row| self.pixels[row * self.width + x..][..width].fill(colour));
    }
}

pub fn save(screen: &Screen, scheme: &Scheme, path: &Path) {
    use dejavu::sans_mono::{bold, bold_oblique, oblique, regular};
    let fonts = [regular(), bold(), oblique(), bold_oblique()]
        .map(|bytes| FontRef::try_from_slice(bytes).unwrap());
    let metrics = fonts[0].as_scaled(FONT_SIZE);
    // Rounded down, so that the lines of borders meet.
    let cell = (metrics.h_advance(fonts[0].glyph_id('m')) as usize, metrics.height() as usize);
    let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
    let (width, height) =
        (usize::from(columns) * cell.0 + 2 * MARGIN, usize::from(rows) * cell.1 + 2 * MARGIN);
    let mut picture = Picture { width, pixels: vec![rgb(scheme.paper); width * height] };
    let colour = |colour, default| match colour {
        Color::Default => rgb(default),
        Color::Idx(index) => rgb(scheme.colours[usize::from(index % 8)]),
        Color::Rgb(red, green, blue) => [red, green, blue],
    };
    let mut glyphs = Vec::new();
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let content = screen.cell(row, column).unwrap();
        let at = (MARGIN + usize::from(column) * cell.0, MARGIN + usize::from(row) * cell.1);
        let (mut ink, mut paper) =
            (colour(content.fgcolor(), scheme.ink), colour(content.bgcolor(), scheme.paper));
        if content.dim() {
            ink = mix(paper, ink, 0.62);
        }
        if content.inverse() {
            (ink, paper) = (paper, ink);
        }
        picture.fill(at, cell, paper);
        if content.underline() {
            picture.fill((at.0, at.1 + cell.1 - 3), (cell.0, 2), ink);
        }
        if !screen.hide_cursor() && screen.cursor_position() == (row, column) {
            picture.fill(at, (2, cell.1), rgb(scheme.ink));
        }
        let styled = &fonts[usize::from(content.bold()) + 2 * usize::from(content.italic())];
        for c in content.contents().chars() {
            let is_frame = ('\u{2500}'..='\u{257f}').contains(&c);
            let font = if is_frame || styled.glyph_id(c).0 == 0 { &fonts[0] } else { styled };
            let origin = point(at.0 as f32, at.1 as f32 + metrics.ascent().round());
            glyphs.extend(
                font.outline_glyph(font.glyph_id(c).with_scale_and_position(FONT_SIZE, origin))
                    .map(|glyph| (glyph, ink)),
            );
        }
    }
    // After every background, since a glyph may reach into the next cell.
    for (glyph, ink) in glyphs {
        let corner = glyph.px_bounds().min;
        glyph.draw(|x, y, cover| {
            let pixel = &mut picture.pixels
                [(corner.y as usize + y as usize) * width + corner.x as usize + x as usize];
            // In steps, which halves the size of the file.
            *pixel = mix(*pixel, ink, (cover.min(1.0) * 7.0).round() / 7.0);
        });
    }
    let mut encoder =
        png::Encoder::new(std::fs::File::create(path).unwrap(), width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_filter(png::Filter::NoFilter);
    encoder.write_header().unwrap().write_image_data(picture.pixels.as_flattened()).unwrap();
}
