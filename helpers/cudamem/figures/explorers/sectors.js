// A ruler of addresses, a line to a row, with each lane's bytes marked on it.

function draw({ stride, offset, width }, data, lookUp) {
  const { sectorBytes, lineBytes } = data;
  const [sectors, lines, usefulBytes] = lookUp(data.footprints);
  const fetchedBytes = sectors * sectorBytes;
  const addressOf = (lane) => (offset + lane * stride) * width;

  function drawBytes([address, lanes], sectorStart) {
    const mark = make("div", "cx-used", make("span", "", lanes.length === 1 ? lanes[0] : "all"));
    mark.title = `${nameLanes(lanes)}: from byte ${address}`;
    return withVariables(mark, {
      from: (address - sectorStart) / sectorBytes,
      length: width / sectorBytes,
    });
  }

  function drawSector(start) {
    const isInside = (lane) => addressOf(lane) >= start && addressOf(lane) < start + sectorBytes;
    const lanes = range(data.lanes).filter(isInside);
    const marks = [...groupBy(lanes, addressOf)].map((entry) => drawBytes(entry, start));
    const [word, numbers] = lanes.length ? nameLanes(lanes).split(" ") : ["", ""];
    return make(
      "div",
      "cx-sector",
      make("div", "cx-lanes", make("span", "", word), ` ${numbers}`),
      make("div", `cx-bytes ${lanes.length ? "cx-fetched" : "cx-untouched"}`, marks),
    );
  }

  function drawLine(line) {
    const starts = range(lineBytes / sectorBytes).map((n) => line * lineBytes + n * sectorBytes);
    return make("div", "cx-line", make("div", "cx-axis", `line ${line}`), starts.map(drawSector));
  }

  const touched = groupBy(range(data.lanes), (lane) => Math.floor(addressOf(lane) / lineBytes));
  const rows = [...touched.keys()].map(drawLine);
  return {
    setting: `Lane i reads element ${offset} + i × ${stride}, of ${width} ${noun(width, "byte")}.`,
    counts: [
      [sectors, noun(sectors, "sector")],
      [lines, noun(lines, "line")],
      [percent(usefulBytes / fetchedBytes), "useful"],
    ],
    verdict:
      `${fetchedBytes} bytes fetched: ${usefulBytes} used, ` +
      `${fetchedBytes - usefulBytes} wasted.`,
    picture: [
      make("div", `cx-lines ${lines > 8 ? "cx-many" : ""}`, rows),
      legend(
        ["cx-used", "used by a lane"],
        ["cx-fetched", "fetched, but wasted"],
        ["cx-untouched", "not fetched"],
      ),
      make(
        "div",
        "cx-legend",
        `A box is a sector of ${sectorBytes} bytes, and a row is a line of ${lineBytes}. ` +
          "Lines that no lane touches are left out.",
      ),
    ],
    alt: `The lanes' bytes, marked in ${sectors} ${noun(sectors, "sector")} of global memory.`,
  };
}
