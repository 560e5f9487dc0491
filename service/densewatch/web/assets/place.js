// Where the user is. All of it lives in the URL after "#", so every view can be linked, reloaded and gone back to.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const fragment = (fields) =>
  `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null && value !== ""))}`;

/** Another place in this topic. */
export const linkTo = (fields) => fragment({ topic: place().topic, ...fields });

/** This place with some fields changed; null removes one. */
export const linkWith = (changes) => fragment({ ...place(), ...changes });

export const go = (link) => location.assign(link);

/** Change a setting of this view, without a step in the browser's history. */
export const adjust = (changes) => location.replace(linkWith(changes));
