// The frame of the HTML page. It has no script, and loads nothing.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/diagnose/diagnosis.hpp>
#include "report/markup.hpp"

namespace verbsim::record {

/// What stands above one run's diagram.
struct Heading {
  std::string title;
  std::string verdict;
  bool good = true;
  std::optional<Diagnosis> diagnosis{};
  std::vector<std::pair<std::string_view, std::string>> facts{};
  std::string output{};
};

inline constexpr std::string_view page_style = R"(
:root{color-scheme:light dark;--paper:light-dark(#fff,#16181d);--ink:light-dark(#1c2330,#dfe3ea);
--faint:light-dark(#5d6778,#98a2b3);--line:light-dark(#cdd3dd,#3a414e);--good:light-dark(#19733b,#5fc784);
--bad:light-dark(#bd2424,#ff8078);--warn:light-dark(#9a5b00,#eeb04f);--fault:light-dark(#7433c9,#c39bff);
--state:light-dark(#1f5fb8,#7fb2ff)}
body{margin:24px;background:var(--paper);color:var(--ink);font:14px/1.4 system-ui,sans-serif}
section+section{margin-top:48px}
h1{font-size:19px;margin:0 0 10px;overflow-wrap:anywhere}
.verdict{background:var(--bad);color:var(--paper);border-radius:4px;padding:2px 9px;margin-right:6px}
.verdict.good{background:var(--good)}
dl{display:grid;grid-template-columns:90px 1fr;gap:2px 10px;margin:0 0 12px;max-width:1000px}
dt{color:var(--faint);grid-column:1}dd{margin:0;grid-column:2;overflow-wrap:anywhere}
pre{white-space:pre-wrap;overflow-wrap:anywhere;font-size:12px;margin:4px 0}
a{color:var(--state)}summary{cursor:pointer}
.diagram{--half:max(110px,440px/var(--lanes));width:calc(100px + 2*var(--lanes)*var(--half));font-size:12.5px}
.row{display:grid;grid-template-columns:100px repeat(calc(2*var(--lanes)),var(--half));padding:2px 0;
scroll-margin-top:120px;background:linear-gradient(90deg,#0000 calc(var(--half) - 1px),var(--line) 0
calc(var(--half) + 1px),#0000 0) 100px 0/calc(2*var(--half)) 100% repeat-x}
.row>*{grid-row:1;margin:0;text-align:center;overflow-wrap:anywhere}
time{background:var(--paper);color:var(--faint);font-variant-numeric:tabular-nums;align-self:stretch;
display:grid;align-items:center;justify-content:start}.row>time{margin:-2px 0}
.heads{position:sticky;top:0;z-index:1;background:var(--paper);border-bottom:2px solid var(--line);
padding:6px 0;font-size:14px}
.row i{display:block;font-style:normal;font-weight:400;color:var(--ink)}
.note{justify-self:center;background:var(--paper);border:1px solid;border-radius:4px;padding:1px 8px}
.loop{border-radius:12px}.loop:before{content:"\21BB  "}
.arrow{border-bottom:1.5px solid;position:relative;padding:0 14px 1px}
.arrow:after{content:"";position:absolute;bottom:-5.5px;border:5px solid #0000}
.right:after{right:-4px;border-left:9px solid}.left:after{left:-4px;border-right:9px solid}
.arrow.drop{border-bottom-style:dashed}.right.drop{margin-right:40px}.left.drop{margin-left:40px}
.arrow.drop:after{content:"\2715";border:0;bottom:-10px;font-weight:700}
.right.drop:after{right:-12px}.left.drop:after{left:-12px}
.fine{color:var(--faint)}.note.fine{border-color:var(--line)}.state{color:var(--state)}
.retry{color:var(--warn)}.drop,.error{color:var(--bad)}.note.error,.fault{font-weight:600}
.fault{color:var(--fault);border-width:2px}
.fold>summary,.rest{margin:6px 0 6px 100px;padding:3px;text-align:center;color:var(--faint);
border:1px dashed var(--line);border-radius:4px}
)";

inline std::string page_start(std::string_view title) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>{}</title><style>{}</style>
)",
                     detail::markup_text(title), page_style);
}

/// `anchor` leads to the first error or retry in the diagram, unless it is empty.
inline std::string heading_html(const Heading& heading, std::string_view anchor) {
  std::string facts;
  std::string_view last_label;
  const auto add = [&](std::string_view label, const std::string& html) {
    if (std::exchange(last_label, label) != label) facts += fmt::format("<dt>{}</dt>", label);
    facts += fmt::format("<dd>{}</dd>\n", html);
  };
  const std::optional<Diagnosis>& found = heading.diagnosis;
  const std::string_view kind = found && found->kind ? name(*found->kind) : "unrecognised";
  add("Diagnosis", fmt::format("<b>{}</b>", found ? kind : "none"));
  if (found && found->kind) {
    if (!found->causes.empty()) add("Likely cause", detail::markup_text(found->causes.front()));
    add("Remedy", detail::markup_text(found->remedy));
  }
  for (const auto& [label, text] : heading.facts) add(label, detail::markup_text(text));
  if (!heading.output.empty()) {
    add("Output", fmt::format("<details><summary>Its end</summary><pre>{}</pre></details>",
                              detail::markup_lines(heading.output)));
  }
  if (!anchor.empty())
    add("Diagram", fmt::format(R"(<a href="#{}">Go to the first error or retry</a>)", anchor));
  return fmt::format(R"(<h1><span class="verdict{}">{}</span> {}</h1><dl>{}</dl>)",
                     heading.good ? " good" : "", detail::markup_text(heading.verdict),
                     detail::markup_text(heading.title), facts);
}

}  // namespace verbsim::record
