// The block's tile of sums, ruled into threads, between the tiles of a and b that feed it.

const briefly = (number) => Number(number.toPrecision(3));

function draw({ rows, columns, down, across, depth, buffers }, data, lookUp) {
  const [threads, sharedBytes, registers] = lookUp(data.needs);
  const [blocks, share, reason] = lookUp(data.residents);
  const blockReuse = lookUp(data.blockReuse);
  const tiles = make(
    "div",
    "cx-tiles",
    make("div"),
    make("div", "cx-operand"),
    make("div", "cx-operand"),
    make("div", "cx-sums", make("div", "cx-mine")),
  );
  return {
    setting:
      `A block has ${threads.toLocaleString("en-GB")} threads, and does ` +
      `${briefly(blockReuse / 2)} FLOP for each byte that it loads from global memory.`,
    counts: [
      [briefly(blockReuse), "multiply-adds a float from global memory"],
      [briefly(lookUp(data.threadReuse)), "multiply-adds a float from shared memory"],
      [sharedBytes / 1024, "KiB of shared memory"],
      [registers, "registers, estimated"],
      [percent(share), `occupancy, from ${blocks} ${noun(blocks, "block")}`],
    ],
    verdict: blocks && registers <= data.mostRegisters ? reason : make("b", "", reason),
    picture: [
      withVariables(tiles, { rows, columns, down, across, depth }),
      legend(
        ["cx-operand", `tiles of a and b, in ${buffers} ${noun(buffers, "buffer")}`],
        ["cx-others", "the block's sums"],
        ["cx-mine", "one thread's sums, drawn together"],
      ),
    ],
    alt:
      `A tile of ${rows} by ${columns} sums, shared out among ${threads} threads that have ` +
      `${down} by ${across} each. The tiles of a and b beside it are ${depth} deep.`,
  };
}
