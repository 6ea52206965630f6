import { testEveryOtherPackage } from "./packages.js";

testEveryOtherPackage(0);
