//! The colours of charts and pages. The hues follow Okabe and Ito's set for colour-blind readers.

use plotters::style::RGBColor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Color {
    Paper,
    Rule,
    Muted,
    Text,
    Grey,
    Blue,
    Orange,
    Red,
    Purple,
    Green,
}

impl Color {
    const ALL: [Color; 10] = {
        use Color::*;
        [
            Paper, Rule, Muted, Text, Grey, Blue, Orange, Red, Purple, Green,
        ]
    };

    /// On light paper, and on dark.
    fn shades(self) -> [u32; 2] {
        match self {
            Color::Paper => [0xFFFFFF, 0x14171C],
            Color::Rule => [0xE2E5E9, 0x2E343D],
            Color::Muted => [0x5B6470, 0x9DA7B3],
            Color::Text => [0x1B2028, 0xE7EAEE],
            Color::Grey => [0xB4BBC4, 0x5F6875],
            Color::Blue => [0x1F77B8, 0x4B9FDB],
            Color::Orange => [0xF0B030, 0xF2C25A],
            Color::Red => [0xBF4A0B, 0xE2712F],
            Color::Purple => [0x54276F, 0xE3C4F5],
            Color::Green => [0x007F61, 0x35BF9A],
        }
    }

    pub(super) fn rgb(self) -> RGBColor {
        let [_, red, green, blue] = self.shades()[0].to_be_bytes();
        RGBColor(red, green, blue)
    }

    fn variable(self) -> String {
        format!("--{self:?}").to_lowercase()
    }
}

/// A CSS variable for each ink. plotters writes fixed colours, so rules find shapes by those.
pub fn stylesheet() -> String {
    let [light, dark] = [0, 1].map(|theme| {
        Color::ALL
            .map(|color| format!("{}: #{:06X};", color.variable(), color.shades()[theme]))
            .join(" ")
    });
    let rules = Color::ALL.map(|color| {
        let fixed = color.shades()[0];
        let variable = color.variable();
        ["fill", "stroke"]
            .map(|paint| format!("[{paint}=\"#{fixed:06X}\"] {{ {paint}: var({variable}); }}\n"))
            .concat()
    });
    format!(
        ":root {{ {light} }}\n\
         @media screen and (prefers-color-scheme: dark) {{ :root {{ {dark} }} }}\n\
         text {{ font-family: system-ui, Helvetica, Arial, sans-serif; }}\n\
         rect, line {{ shape-rendering: crispEdges; }}\n{}",
        rules.concat()
    )
}
