// node dock.js FILE REPEATS: times the MPFL authors' accumulator on the file's digests, one in hex on each line.
const { readFileSync } = require("node:fs");
const { initializeWasm, PositiveAccumulator: Accumulator } = require("@docknetwork/crypto-wasm-ts");

async function least(repeats, work) {
  let best = Infinity;
  for (let count = 0; count < repeats; count++) {
    const began = performance.now();
    await work();
    best = Math.min(best, (performance.now() - began) / 1000);
  }
  return best;
}

async function main(file, repeats) {
  await initializeWasm();
  const digests = readFileSync(file, "utf8").trim().split("\n");
  const members = digests.map((hex) => Accumulator.encodeBytesAsAccumulatorMember(Buffer.from(hex, "hex")));
  const params = Accumulator.generateParams();
  const { secretKey, publicKey } = Accumulator.generateKeypair(params);
  const accumulator = Accumulator.initialize(params);
  await accumulator.addBatch(members, secretKey);

  let made;
  const witnesses = await least(repeats, async () => {
    made = await accumulator.membershipWitnessesForBatch(members, secretKey);
  });
  const verify = await least(10 * repeats, () => {
    if (!accumulator.verifyMembershipWitness(members[0], made[0], publicKey, params)) throw new Error("a bad witness");
  });
  console.log(JSON.stringify({ "dock witnesses": witnesses, "dock verify": verify }));
}

main(process.argv[2], Number(process.argv[3]));
