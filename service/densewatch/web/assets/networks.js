// Whether an address lies in a network, for a report, which has no API to search with.

export const isNetwork = (text) => rangeOf(text) != null;

export function holds(network, address) {
  const [outer, inner] = [rangeOf(network), rangeOf(address ?? "")];
  return inner != null && inner.bits >> outer.spare === outer.bits >> outer.spare;
}

/** An address or CIDR as 128 `bits`, of which the last `spare` may vary; null if it is neither. */
function rangeOf(text) {
  const [, address, length] = text.match(/^([\da-f:.]+)(?:\/(\d+))?$/i) ?? [];
  const isV4 = /^\d+(\.\d+){3}$/.test(address);
  // The URL parser checks an IPv6 address, and rewrites it in hexadecimal groups alone.
  const url = `http://[${isV4 ? `::ffff:${address}` : address}]`;
  const spare = length == null ? 0 : (isV4 ? 32 : 128) - length;
  if (!URL.canParse(url) || spare < 0) return null;
  const [head, tail = []] = new URL(url).hostname
    .slice(1, -1)
    .split("::")
    .map((half) => half.match(/\w+/g) ?? []);
  const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
  return {
    bits: BigInt(`0x${groups.map((group) => group.padStart(4, "0")).join("")}`),
    spare: BigInt(spare),
  };
}
