// Addresses, each a link to its host, and services.

import { html } from "./dom.js";
import { linkTo } from "./place.js";

/** An IPv6 address may wrap after a colon. */
export const addressText = (address) =>
  address.split(/(?<=:)(?!:)/).map((part, index) => [index > 0 && html("wbr"), part]);

export const addressLink = (address) =>
  html("a.address", { href: linkTo({ host: address }) }, addressText(address));

export const hostLink = (address, name) => [
  addressLink(address),
  name ? html("span.muted.given", ` ${name}`) : null,
];

export function endpoint(address, port) {
  if (address == null) return "?";
  if (!port) return addressLink(address);
  const isBracketed = address.includes(":");
  return html(
    "span",
    isBracketed && "[",
    addressLink(address),
    isBracketed && "]",
    html("span.muted", `:${port}`),
  );
}

/** A sentence in which each of these addresses is a link. */
export function withLinks(sentence, addresses) {
  const known = new Set(addresses);
  return sentence
    .split(/([\da-f:.]*[\da-f])/)
    .map((part) => (known.has(part) ? addressLink(part) : part || null));
}

/** Such as "tcp/443", or "HTTPS tcp/443" where the API has a name for it. */
export function serviceTag({ proto, port, title }) {
  const text = port ? `${proto}/${port}` : proto;
  return html(
    "span.service",
    title ?? text,
    port && title && title !== text ? html("span.muted", ` ${text}`) : null,
  );
}
