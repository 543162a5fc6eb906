// Internal. The style sheet of the HTML report. No mark relies on colour alone.
#pragma once

namespace rankcheck::harness {

constexpr const char* kPageStyle = R"css(
:root { color-scheme: light dark; --page: #fff; --panel: #f5f6f8; --line: #c9ced6; --text: #1b1f26;
  --quiet: #565e6b; --bad: #b3201a; --bad-fill: #fde7e5; --good: #17692f; --good-fill: #e0f4e5;
  --odd: #7a5200; --odd-fill: #fdf1cf; --mono: ui-monospace, Menlo, Consolas, monospace }
@media (prefers-color-scheme: dark) {
  :root { --page: #13161b; --panel: #1c2027; --line: #414956; --text: #e5e8ed; --quiet: #a0a9b7;
    --bad: #ff958c; --bad-fill: #431d1b; --good: #7bd894; --good-fill: #15341f; --odd: #f0c65b;
    --odd-fill: #3a2f10 }
}
* { box-sizing: border-box }
body { max-width: 72rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; background: var(--page);
  color: var(--text); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
a { color: inherit }
h1 { font-size: 1.5rem; margin: 0 0 1rem }
h2 { font-size: 1.2rem; margin: 0 0 .4rem }
h3 { font-size: 1rem; margin: 0 0 .6rem }
p, nav li { margin: .3rem 0 }
nav ul { list-style: none; padding: 0 }
section { margin-top: 2rem; padding-top: 1.2rem; border-top: 1px solid var(--line) }
article { margin: 1rem 0; padding: 1rem; border-radius: 6px; background: var(--panel) }
pre, code, figure table { font: 13px/1.45 var(--mono) }
pre { margin: .5rem 0; white-space: pre-wrap }
.command { padding: .5rem .7rem; border: 1px solid var(--line); border-radius: 4px;
  background: var(--page); user-select: all }
summary { margin: .4rem 0; color: var(--quiet); cursor: pointer }
.quiet, figcaption, small, dt { color: var(--quiet); font-weight: normal }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1rem; margin: .6rem 0 }
dd { margin: 0; white-space: pre-wrap }
.verdict { display: inline-block; padding: 0 .5em; border-radius: 4px; font-size: .85em;
  font-weight: 600; white-space: nowrap; color: var(--odd); background: var(--odd-fill) }
.verdict.pass { color: var(--good); background: var(--good-fill) }
.verdict.fail, .verdict.error { color: var(--bad); background: var(--bad-fill) }
.verdict.skipped { color: var(--quiet); background: var(--panel) }
table { border-collapse: collapse }
th { font-weight: normal; text-align: left; white-space: nowrap }
.properties { margin: .8rem 0 }
.properties :is(th, td) { padding: .1rem 1rem .1rem 0; vertical-align: baseline }

figure { margin: .9rem 0 }
figcaption { margin-top: .4rem; font-size: .87rem }
figure th { padding-right: .8rem; color: var(--quiet) }
.scroll { overflow-x: auto; overflow-wrap: normal }

.timeline td { padding: .3rem 0 .3rem 1.2rem; white-space: nowrap;
  background: linear-gradient(var(--line), var(--line)) left center / 1.2rem 2px no-repeat }
.timeline small { display: block; font-size: 12px }
.call, .end { padding: .25rem .6rem; border: 1px solid var(--line); border-radius: 4px;
  background: var(--page) }
.end { width: max-content; padding-inline: 1rem; border-style: dashed; border-radius: 1.5rem }
.unmet { border: 2px solid var(--bad); color: var(--bad); background: var(--bad-fill) }
.unmet::before { content: "✗ " }
.stuck { border-color: var(--bad); color: var(--bad) }

.values .scroll { display: flex; flex-wrap: wrap; gap: .8rem 2.5rem; align-items: start }
.values caption { padding-bottom: .2rem; font-weight: 600; text-align: left; white-space: nowrap }
.values td { padding: .15rem .5rem; border: 1px solid var(--line); background: var(--page);
  text-align: right }
mark { display: block; margin: -.15rem -.5rem; padding: .15rem .5rem; font-weight: 700 }
.got mark { color: var(--bad); background: var(--bad-fill) }
.due mark { color: var(--good); background: var(--good-fill) }

.bars td { padding: .15rem .8rem .15rem 0; white-space: nowrap }
.bars small { display: block; font-size: 12px }
.bars meter { width: 12rem }
.bars meter::-webkit-meter-optimum-value { background: var(--bad) }
.bars meter::-moz-meter-bar { background: var(--bad) }
.wrong { color: var(--bad); font-weight: 700 }

.curves .scroll { display: flex; flex-wrap: wrap; gap: .8rem 2rem }
.curves text { font: 12px var(--mono); fill: var(--quiet) }
.curves .right { text-anchor: end }
.curves .axes { fill: none; stroke: var(--line) }
.curves polyline { fill: none; stroke: currentColor; stroke-width: 2 }
.curves .due { color: var(--good) }
.curves .got { color: var(--bad); stroke-dasharray: 5 3 }

.draws :is(th, td) { padding-block: .25rem; vertical-align: baseline }
.draws tfoot tr:first-child { border-top: 1px solid var(--line) }
.chips, .batch { display: flex; flex-wrap: wrap; gap: .25rem; align-items: baseline }
.batch { margin-right: .3rem; padding: .2rem; border: 1px solid var(--quiet); border-radius: 6px }
.chip { min-width: 2em; padding: 0 .35em; border: 1px solid var(--line); border-radius: 4px;
  background: var(--page); text-align: center }
.doubled { border: 3px double var(--odd); color: var(--odd); background: var(--odd-fill) }
.lost { border: 2px dashed var(--bad); color: var(--bad); background: var(--bad-fill) }
.stray { border-color: var(--bad); color: var(--bad); text-decoration: line-through }
)css";

}  // namespace rankcheck::harness
