import { testEveryOtherPackage } from "./packages.js";

testEveryOtherPackage(1);
