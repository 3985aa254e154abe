// The dashboard's files without `@ts-check` are not checked, so what they export has no type.
declare module "*.js";
