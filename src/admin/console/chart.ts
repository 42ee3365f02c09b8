import type { TrafficMinute } from "../../gen/talon_imessage/admin/v1/admin_pb.js";
import { h, svg } from "./dom.js";

const [COLUMN, HEIGHT] = [10, 100];

function duration(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** Messages a minute as stacked bars, and their mean delay as a line above them. */
export function trafficChart(minutes: TrafficMinute[]): HTMLElement {
  const total = (value: (minute: TrafficMinute) => number): number =>
    minutes.reduce((sum, minute) => sum + value(minute), 0);
  const countOf = ({ forwarded, sent }: TrafficMinute): number => forwarded + sent;
  const count = total(countOf);
  if (count === 0) return h("p", { class: "empty" }, "No traffic in the last hour.");

  const [busiest, slowest] = [
    Math.max(...minutes.map(countOf)),
    Math.max(1, ...minutes.map(({ meanDelayMs }) => meanDelayMs)),
  ];
  const bars = minutes.flatMap((minute, index) => {
    const [lower, upper] = [(0.6 * HEIGHT * minute.forwarded) / busiest, (0.6 * HEIGHT * minute.sent) / busiest];
    const column = { x: index * COLUMN + 1, width: COLUMN - 2 };
    const title = (): SVGElement =>
      svg(
        "title",
        {},
        `${new Date(minute.at).toLocaleTimeString()}: ${minute.forwarded} in, ${minute.sent} out, ${duration(minute.meanDelayMs)}`,
      );
    return [
      svg("rect", { ...column, class: "in", y: HEIGHT - lower, height: lower }, title()),
      svg("rect", { ...column, class: "out", y: HEIGHT - lower - upper, height: upper }, title()),
    ];
  });
  // An idle minute has no delay, so the line breaks there.
  const line = minutes.map((minute, index) => {
    const previous = minutes[index - 1];
    const point = `${(index + 0.5) * COLUMN} ${0.33 * HEIGHT - (0.3 * HEIGHT * minute.meanDelayMs) / slowest}`;
    return countOf(minute) === 0 ? "" : previous && countOf(previous) > 0 ? `L${point}` : `M${point}h0`;
  });

  const label = `${count} messages in the last hour, at most ${busiest} in a minute`;
  const key = (series: string, figure: string | number, name: string): HTMLElement =>
    h("span", { class: `key ${series}` }, h("b", {}, String(figure)), ` ${name}`);
  return h(
    "div",
    { class: "stack" },
    h(
      "p",
      { class: "figures muted" },
      key(
        "in",
        total(({ forwarded }) => forwarded),
        "to Talon",
      ),
      key(
        "out",
        total(({ sent }) => sent),
        "to phones",
      ),
      key("delay", duration(total((minute) => minute.meanDelayMs * countOf(minute)) / count), "mean delay"),
    ),
    svg(
      "svg",
      {
        viewBox: `0 0 ${minutes.length * COLUMN} ${HEIGHT}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": label,
      },
      ...bars,
      svg("path", { class: "delay", d: line.join("") }),
    ),
    h(
      "p",
      { class: "spread muted" },
      h("span", {}, "An hour ago"),
      h("span", {}, `Peak: ${busiest} a minute, ${duration(slowest)}`),
      h("span", {}, "Now"),
    ),
  );
}
