// Each environment's view, by its name. A view has two functions:
//   draw({observation, record, step, act, detail})  draws the observation, with controls if `act` is given
//   summarise(action)                               returns `{name, detail}` for a list of steps

import * as generic from "./generic.js";
import * as logistics from "./logistics.js";
import * as office from "./office.js";
import * as spatial from "./spatial.js";
import * as supply from "./supply.js";
import * as triage from "./triage.js";

const VIEWS = new Map(Object.entries({ logistics, office, spatial, supply, triage }));

export const viewOf = (env) => VIEWS.get(env) ?? generic;

/** The environment that a form starts on: the first that has a view of its own. */
export const defaultOf = (envs) => envs.find((env) => VIEWS.has(env.name)) ?? envs[0];
