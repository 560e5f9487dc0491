// Roles: hosts that do the same things, what defines each role, and which talk to which.

import { hostLink, serviceTag } from "./addresses.js";
import { html } from "./dom.js";
import { count, counted, percent } from "./format.js";
import { button, empty, facts, joined, meter, muted, panel, table, whenRead } from "./parts.js";
import { linkTo } from "./place.js";

export const roleLink = (id, title) =>
  html(
    "a.given",
    { href: linkTo({ view: "hosts", role: id }), class: id === -1 && "muted" },
    id === -1 ? "No role" : (title ?? `Role ${id}`),
  );

export function rolesView(page) {
  return whenRead(page.read("roles"), ({ items, links, unassigned }) => {
    if (!items.length)
      return panel(
        "roles",
        "Roles",
        null,
        empty("No roles yet. A role needs several home hosts that do the same things."),
      );
    return html(
      "div.stack",
      html(
        "div.roles",
        { id: "roles" },
        items.map((role) => card(page, role)),
      ),
      unassigned > 0 &&
        html(
          "p",
          html(
            "a",
            { href: linkTo({ view: "hosts", role: -1 }) },
            `${counted(unassigned, "host")} with no role`,
          ),
        ),
      linksPanel(items, links),
    );
  });
}

function card({ actions, topic }, role) {
  const services = (side, isOutside = false) => {
    const found = role.services.filter((one) => one.side === side && (one.scope === "outside") === isOutside);
    const tag = (service) =>
      html("span", { title: `${percent(service.share)} of its hosts` }, serviceTag(service));
    return found.length > 0 && joined(found.map(tag));
  };
  const controls = [
    html("a", { href: linkTo({ view: "hosts", role: role.id }) }, counted(role.size, "host")),
    actions && button("Name", () => actions.rename(topic, "role", role)),
  ];
  const members = role.members.map(({ address, name }) => hostLink(address, name));
  return panel(
    `role-${role.id}`,
    role.title,
    controls,
    facts([
      ["Offers", services("offers")],
      ["Uses inside", services("uses")],
      ["Uses outside", services("uses", true)],
      [
        "Members",
        joined([
          ...members,
          role.size > members.length && muted(`${count(role.size - members.length)} more`),
        ]),
      ],
    ]),
  );
}

function linksPanel(roles, links) {
  const most = Math.max(...links.map(({ flows }) => flows));
  const end = (id) => (id == null ? "Outside" : roleLink(id, roles.find((role) => role.id === id)?.title));
  const columns = [
    { title: "Clients", cell: ({ source }) => end(source) },
    { title: "Servers", cell: ({ target }) => end(target) },
    { title: "Services", cell: ({ services }) => joined(services.map(serviceTag)) },
    { title: "Flows", numeric: true, cell: ({ flows }) => [count(flows), meter(flows / most)] },
  ];
  return panel(
    "role-links",
    "Which roles talk to which",
    null,
    links.length ? table(columns, links) : empty("Nothing yet."),
  );
}
